room(PUBLIC caller.h outbox.h session.h
     USES access broker/router/common broker/router/tenants)
