room(PUBLIC tables.h
     USES client-lib/common client-lib/events client-lib/subscriptions)
