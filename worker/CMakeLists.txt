room(PUBLIC remote.h worker.h
     USES store/admin replication worker/views
     LIBRARIES PkgConfig::libczmq)
