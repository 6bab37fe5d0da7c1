room(PUBLIC call.h
     USES broker/gateway/http client-lib client-lib/common client-lib/events)
