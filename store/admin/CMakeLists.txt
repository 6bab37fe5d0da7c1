room(PUBLIC check.h folder.h store.h
     USES store/log store/index access)
