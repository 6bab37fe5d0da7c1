room(PUBLIC client.h
     USES client-lib/common client-lib/link client-lib/commits client-lib/subscriptions client-lib/tables)
