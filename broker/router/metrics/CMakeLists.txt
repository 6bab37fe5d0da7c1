room(PUBLIC metrics.h
     USES broker/router/fanout broker/router/commits)
