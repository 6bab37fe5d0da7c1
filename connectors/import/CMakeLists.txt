room(PUBLIC progress.h
     USES client-lib cli
     LIBRARIES csv)
