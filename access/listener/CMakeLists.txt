room(PUBLIC admission.h listener.h
     USES access
     LIBRARIES PkgConfig::libczmq)
