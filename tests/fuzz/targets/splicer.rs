#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| weir_fuzz::check_alone_and_embedded(
    input,
    weir_fuzz::agreement::check_edits
));
