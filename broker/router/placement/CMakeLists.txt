room(PUBLIC placement.h workers.h
     USES broker/router/common)
