room(PUBLIC remote.h worker.h
     USES store/admin replication worker/instances worker/views
     LIBRARIES PkgConfig::libczmq)
