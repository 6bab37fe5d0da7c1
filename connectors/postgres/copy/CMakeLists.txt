room(PUBLIC copier.h host.h
     USES client-lib connectors/postgres/stream)
