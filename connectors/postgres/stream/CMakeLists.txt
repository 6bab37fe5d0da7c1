room(PUBLIC mirror.h rows.h stream.h target.h transaction.h
     USES client-lib client-lib/common connectors/postgres/catalog)
