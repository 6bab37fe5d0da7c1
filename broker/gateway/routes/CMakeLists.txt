room(PUBLIC routes.h
     USES broker/gateway/dashboard broker/gateway/http broker/gateway/leases
       broker/gateway/streams)
