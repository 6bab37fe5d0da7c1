room(SHARED_BY_ALL
     LIBRARIES PkgConfig::libsodium Threads::Threads m)
