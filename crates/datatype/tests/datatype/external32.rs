//! The types whose `external32` form is more than their bytes reversed.

use candor_datatype::Predefined::{self, *};

use crate::named;

/// The native form of one element, padded to 32 bytes.
pub fn decode(name: Predefined, external: &[u8]) -> [u8; 32] {
    let mut native = [0; 32];
    assert_eq!(named(name).external32_size(), external.len());
    // SAFETY: no predefined type is wider than 32 bytes.
    unsafe { named(name).unpack_external32(native.as_mut_ptr(), 1, external) };
    native
}

fn check(name: Predefined, native: &[u8], external: &[u8]) {
    assert_eq!(&decode(name, external)[..native.len()], native, "{name:?}");
    let mut encoded = vec![0; external.len()];
    // SAFETY: `decode` gives room for one element.
    unsafe { named(name).pack_external32(decode(name, external).as_ptr(), 1, &mut encoded) };
    assert_eq!(encoded, external, "{name:?}");
}

#[test]
fn narrowed_integers_keep_their_sign() {
    check(Long, &(-2i64).to_ne_bytes(), &[0xff, 0xff, 0xff, 0xfe]);
    check(UnsignedLong, &0xffff_fffe_u64.to_ne_bytes(), &[0xff, 0xff, 0xff, 0xfe]);
    check(Wchar, &0x80ac_u32.to_ne_bytes(), &[0x80, 0xac]);
    check(LongInt, &[5, 0, 0, 0, 0, 0, 0, 0, 6, 0, 0, 0], &[0, 0, 0, 5, 0, 0, 0, 6]);
}

#[test]
fn long_double_travels_as_binary128() {
    let minus_three = 0xc000_8000_u128 << 96;
    let native = if cfg!(target_arch = "x86_64") { 0xc000_c000_u128 << 48 } else { minus_three };
    check(LongDouble, &native.to_ne_bytes(), &minus_three.to_be_bytes());
}

#[test]
fn long_arrays_are_converted_throughout() {
    let (values, mut external) = (Vec::from_iter(-3000..3000i64), vec![0; 4 * 6000]);
    // SAFETY: `values` holds that many longs.
    unsafe { named(Long).pack_external32(values.as_ptr().cast(), values.len(), &mut external) };
    assert_eq!(external, Vec::from_iter((-3000..3000i32).flat_map(i32::to_be_bytes)));
}
