room(PUBLIC progress.h
     USES client-lib client-lib/common cli
     LIBRARIES csv)
