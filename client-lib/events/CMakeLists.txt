room(PUBLIC event.h record.h rows.h shape.h
     USES client-lib/common)
