room(PUBLIC streams.h
     USES client-lib/common client-lib/events)
