room(PUBLIC tenants.h
     USES broker/router/placement)
