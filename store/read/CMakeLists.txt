room(PUBLIC reader.h statistics.h writer.h
     USES store/log store/index)
