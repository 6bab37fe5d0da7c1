room(PUBLIC journal.h
     USES store/log store/updates store/index store/read
     LIBRARIES PkgConfig::libczmq)
