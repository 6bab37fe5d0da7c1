room(PUBLIC update_log.h
     USES store/log)
