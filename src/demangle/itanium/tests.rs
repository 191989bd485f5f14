use super::demangle;

/// Each with what libstdc++'s `__cxa_demangle` makes of it.
const NAMES: &[(&str, &str)] = &[
    ("_Z4Loopv", "Loop()"),
    ("_ZNK3geo7PolygonILi3EE4areaEv", "geo::Polygon<3>::area() const"),
    (
        "_ZNSsC1ERKSs",
        "std::basic_string<char, std::char_traits<char>, std::allocator<char> >::basic_string(std::string const&)",
    ),
    ("_ZNSi3getEv", "std::istream::get()"),
    ("_Z1fPFPFivEcE", "f(int (*(*)(char))())"),
    ("_Z1fRA3_Kc", "f(char const (&) [3])"),
    ("_Z1fM1AKFviE", "f(void (A::*)(int) const)"),
    ("_Z1fM1Ai", "f(int A::*)"),
    ("_Z1fIiEPFvT_Ev", "void (*f<int>())(int)"),
    ("_Z1fIJiRcEEvDpOT_", "void f<int, char&>(int&&, char&)"),
    ("_Z1fI1AI1BIiEJEEEvv", "void f<A<B<int>> >()"),
    ("_Z1fILj8ELb1ELc65ELin2EEvv", "void f<8u, true, (char)65, -2>()"),
    ("_ZZ4mainENKUlRT_E_clIiEEDaS0_", "auto main::{lambda(auto:1&)#1}::operator()<int>(int&) const"),
    ("_ZN12_GLOBAL__N_11fB5cxx11Ev.isra.0.cold", "(anonymous namespace)::f[abi:cxx11]() [clone .isra.0] [clone .cold]"),
    ("_ZThn8_N1AD0Ev", "non-virtual thunk to A::~A()"),
    ("_ZTV1A", "vtable for A"),
    ("_ZGVZ1fvE1x_0", "guard variable for f()::x"),
    ("_ZN1AcvT_IiEEv", "A::operator int<int>()"),
    ("_ZlsIiEvR1AT_", "void operator<< <int>(A&, int)"),
    ("_ZN1AnaEm", "A::operator new[](unsigned long)"),
    ("_Z1fIiEDTplfp_Li1EET_", "decltype ({parm#1}+(1)) f<int>(int)"),
    ("_Z1fIiENSt9enable_ifIXsr1AIT_E5valueEvE4typeEv", "std::enable_if<A<int>::value, void>::type f<int>()"),
    ("_Z1fIiEDTclsr3stdE7declvalIT_EEEv", "decltype (std::declval<int>()) f<int>()"),
    ("_Z1fIJiiEEDTflplfp_EDpT_", "decltype ((...+{parm#1})) f<int, int>(int, int)"),
    ("_Z1fIiEDTscT_Li0EEv", "decltype (static_cast<int>(0)) f<int>()"),
    ("_Z1fIXadL_ZN1A1gEvEEEvv", "void f<&A::g>()"),
    ("_Z1fDv4_f", "f(float __vector(4))"),
    ("_Z1fPDoFvvE", "f(void (*)() noexcept)"),
    ("_ZNKR1A1fEv", "A::f() const &"),
    ("_Z1fPA2_A3_i", "f(int (*) [2][3])"),
    ("_Z1fM1AKDoFvvRE", "f(void (A::*)() noexcept const &)"),
    ("_Z1fIiEDTnw_T_piEEv", "decltype (new int()) f<int>()"),
    ("_ZTC1B0_1A", "construction vtable for A-in-B"),
    ("_Z1fIKiEvPKT_", "void f<int const>(int const*)"),
    ("_Z1fKPFvvE", "f(void (* const)())"),
    ("_Z1fIiEDTqufp_tlT_EcvT__EET_", "decltype ({parm#1}?int{} : ((int)())) f<int>(int)"),
];

#[test]
fn names_are_spelled_as_the_gnu_tools_spell_them() {
    let differing: Vec<_> = NAMES
        .iter()
        .map(|&(name, text)| (demangle(name), text))
        .filter(|(ours, text)| ours.as_deref() != Some(text))
        .collect();
    assert_eq!(differing, []);
}

#[test]
fn deep_and_self_referring_names_are_left_alone() {
    let deep = |before: &str, repeated: &str| format!("_Z{before}{}i", repeated.repeat(20_000));
    for name in
        [deep("1f", "P"), deep("1fI", "J"), deep("", "Z"), deep("1fIX", "ng"), deep("1f", "N1AI"), deep("1f", "SaI")]
    {
        assert_eq!(demangle(&name), None);
    }
    assert_eq!(demangle("_Z1fIRT_EvS1_"), None);
    assert_eq!(demangle(&format!("_ZN{}E", "1a".repeat(20_000))), None);
}

#[test]
fn a_name_that_doubles_with_each_parameter_is_left_alone() {
    let doubling = (1..34).filter_map(|index| char::from_digit(index - 1, 36)).map(|digit| {
        let earlier = format!("S{}_", digit.to_ascii_uppercase());
        format!("S_I{earlier}{earlier}E")
    });
    let parameters: Vec<_> = doubling.collect();
    assert!(demangle(&format!("_Z1f1AIiE{}", parameters[..4].concat())).is_some());
    assert_eq!(demangle(&format!("_Z1f1AIiE{}", parameters.concat())), None);
}

#[test]
fn a_splice_of_two_names_is_refused_or_gives_printable_text() {
    for ((first, _), (second, _)) in NAMES.iter().zip(NAMES.iter().skip(7)) {
        for (head, tail) in (2..first.len()).flat_map(|head| (2..second.len()).map(move |tail| (head, tail))) {
            let text = demangle(&format!("{}{}", &first[..head], &second[tail..]));
            assert!(!text.unwrap_or_default().contains(char::is_control));
        }
    }
}
