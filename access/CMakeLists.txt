room(PUBLIC ceilings.h keyring.h token.h
     USES store/log
     LIBRARIES PkgConfig::libjwt PkgConfig::libcrypto)
