// The elementary functions of complex<T>, whose formulas are builtins on the parts.

//@ functions sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh
//+ asin acos atan asinh acosh atanh
#define OF_PARTS(name) \
  template <class T> complex<T> name(const complex<T>& z) { \
    return complex<T>(__complex_##name(z._re, z._im)); \
  }
OF_PARTS(sqrt) OF_PARTS(exp) OF_PARTS(exp2) OF_PARTS(expm1)
OF_PARTS(log) OF_PARTS(log2) OF_PARTS(log10) OF_PARTS(log1p)
OF_PARTS(sin) OF_PARTS(cos) OF_PARTS(tan) OF_PARTS(sinh) OF_PARTS(cosh) OF_PARTS(tanh)
OF_PARTS(asin) OF_PARTS(acos) OF_PARTS(atan) OF_PARTS(asinh) OF_PARTS(acosh) OF_PARTS(atanh)

//@ functions pow
template <class T, class U> auto pow(const complex<T>& a, const complex<U>& b) {
  return complex<decltype(a._re + b._re)>(__complex_pow(a._re, a._im, b._re, b._im));
}
template <class T, class U> auto pow(const complex<T>& base, const U exponent) {
  return pow(base, __complex(exponent, T(0)));
}
template <class T, class U> auto pow(const U base, const complex<T>& exponent) {
  return pow(__complex(base, T(0)), exponent);
}
