room(PUBLIC remote.h worker.h
     USES query/functions/scalar store/admin replication worker/views
     LIBRARIES PkgConfig::libczmq)
