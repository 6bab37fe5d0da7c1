room(PUBLIC journal.h
     USES access store/log store/updates store/index store/read
     LIBRARIES PkgConfig::libczmq)
