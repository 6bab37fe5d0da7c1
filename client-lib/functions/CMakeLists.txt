room(USES client-lib/common client-lib/events client-lib/tables client-lib/connection)
