//! What every route onto a device says of itself.

use overtake_array::{DType, Device, EngineRole, Identity};

/// That of a route which splits its calls, and takes every number format, except f64 where it has none.
pub fn route_identity(library: String, device: Device, has_f64: bool) -> Identity {
    let mut identity = Identity::default();
    identity.library = library;
    identity.device = Some(device);
    identity.role = Some(EngineRole::Device);
    identity.splits_calls = true;
    identity.take_narrow_ints();
    let mut formats = vec![(DType::Half, "f16 summed in f32".to_owned())];
    formats.extend(has_f64.then(|| (DType::Double, "f64".to_owned())));
    formats.extend(DType::PACKED.map(|dtype| (dtype, format!("{dtype} unpacked as it is read"))));
    identity.formats.extend(formats.into_iter().map(|(dtype, words)| (dtype.to_string(), words)));
    identity
}
