room(PUBLIC pipeline.h
     USES client-lib/common)
