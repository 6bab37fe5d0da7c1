room(PUBLIC peek.h reader.h writer.h
     USES store/log store/index)
