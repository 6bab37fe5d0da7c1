room(PUBLIC arithmetic.h budget.h exact_sum.h list.h operators.h text.h
     LIBRARIES PkgConfig::gmp)
