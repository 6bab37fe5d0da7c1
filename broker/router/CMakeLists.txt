room(PUBLIC router.h
     USES store/updates store/admin access access/listener
     LIBRARIES PkgConfig::libczmq)
