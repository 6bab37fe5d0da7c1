room(PUBLIC stats.h
     USES broker/gateway/calls)
