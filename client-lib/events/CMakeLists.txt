room(PUBLIC event.h record.h shape.h
     USES client-lib/common)
