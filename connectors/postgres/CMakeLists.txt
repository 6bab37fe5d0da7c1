room(PUBLIC follow.h
     USES client-lib connectors/postgres/catalog connectors/postgres/stream connectors/postgres/copy)
