room(PUBLIC sse.h
     USES broker/gateway/calls)
