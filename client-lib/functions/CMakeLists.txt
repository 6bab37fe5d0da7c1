room(USES client-lib/common client-lib/tables client-lib/connection)
