room(PUBLIC leases.h
     USES broker/gateway/calls broker/gateway/streams)
