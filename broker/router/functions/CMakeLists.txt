room(PUBLIC functions.h
     USES broker/router/common broker/router/fanout)
