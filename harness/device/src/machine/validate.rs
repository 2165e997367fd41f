//! Reads a machine file's text, and names whatever in it is mistyped or impossible.

use std::ops::RangeInclusive;

use toml_edit::Document;

use super::{FORMAT, Machine, Measured, Stated, Status, TunedCall, VERSION};

/// Bytes a second, in billions, that no link reaches; then the same for memory.
const LINK: RangeInclusive<f64> = 0.001..=2e3;
const MEMORY: RangeInclusive<f64> = 0.001..=1e5;

impl Machine {
    pub fn parse(text: &str) -> Result<Self, String> {
        let placed = |span: Option<std::ops::Range<usize>>, message: &str| {
            let message = message
                .trim()
                .replace("unknown field", "unknown key")
                .replace("missing field", "missing key");
            let Some(before) = span.and_then(|span| text.get(..span.start)) else { return message };
            let number = before.matches('\n').count();
            let line: String =
                text.lines().nth(number).unwrap_or("").trim().chars().take(60).collect();
            format!("line {} ({}): {message}", number + 1, line.replace(char::is_control, " "))
        };
        let document = Document::parse(text).map_err(|e| placed(e.span(), e.message()))?;
        // A newer version may have keys that this one would call mistyped.
        match document.get("version").and_then(|version| version.as_integer()) {
            Some(newer) if newer > VERSION => {
                return Err(format!(
                    "it is version {newer}, and this bench reads {VERSION}; update bench"
                ));
            }
            _ => {}
        }
        let machine: Self =
            toml_edit::de::from_str(text).map_err(|e| placed(e.span(), e.message()))?;
        if machine.format != FORMAT || machine.version != VERSION {
            return Err(format!(
                "it must begin with format = \"{FORMAT}\" and version = {VERSION}"
            ));
        }
        machine.validate().map(|()| machine)
    }

    fn validate(&self) -> Result<(), String> {
        if self.device.as_ref().is_some_and(|name| name.trim().is_empty()) {
            return Err(
                "device is empty; give the name in `bench devices`, or remove it".to_owned()
            );
        }
        self.facts.validate()?;
        self.measured.validate()?;
        if self.status == Status::Untested && self.measured != Measured::default() {
            return Err("status is \"untested\", yet it has [measured] figures; run `bench probe`, or remove them".to_owned());
        }
        for (index, tuned) in self.tile.iter().enumerate() {
            let flaw = if tuned.shape.len() != 4 || tuned.shape.contains(&0) {
                Some("shape must be four sizes above 0: products, m, k and n")
            } else if self.tile[..index].iter().any(|earlier| earlier.shape == tuned.shape) {
                Some("an earlier one has the same shape")
            } else {
                tuned.tile().flaw()
            };
            flaw.map_or(Ok(()), |flaw| Err(format!("[[tile]] number {}: {flaw}", index + 1)))?;
        }
        for (index, call) in self.call.iter().enumerate() {
            let valid = call.validate(&self.call[..index]);
            valid.map_err(|flaw| format!("[[call]] number {}: {flaw}", index + 1))?;
        }
        Ok(())
    }
}

impl Stated {
    fn validate(&self) -> Result<(), String> {
        within("facts.group_width", self.group_width, 1..=1024)?;
        within("facts.group_limit", self.group_limit, 1..=1 << 20)?;
        within("facts.item_registers", self.item_registers, 16..=1024)?;
        // Less is likely to be a figure in MiB or GB.
        within("facts.memory_bytes", self.memory_bytes, 1 << 20..=1 << 50)?;
        within("facts.allocation_limit", self.allocation_limit, 1 << 20..=1 << 50)?;
        // Less would not hold a group's reductions, and is likely to be a figure in KiB.
        within("facts.local_bytes", self.local_bytes.filter(|&bytes| bytes != 0), 8 << 10..=1 << 30)
            .map_err(|flaw| format!("{flaw}, or 0"))
    }
}

impl Measured {
    fn validate(&self) -> Result<(), String> {
        let all = [
            ("timer_scale", self.timer_scale, 1e-6..=1e9),
            ("launch_us", self.launch_us, 0.01..=1e6),
            ("pinned_upload_gb_s", self.pinned_upload_gb_s, LINK),
            ("pinned_readback_gb_s", self.pinned_readback_gb_s, LINK),
            ("pageable_upload_gb_s", self.pageable_upload_gb_s, LINK),
            ("pageable_readback_gb_s", self.pageable_readback_gb_s, LINK),
            ("memory_gb_s", self.memory_gb_s, MEMORY),
            ("arithmetic_gflop_s", self.arithmetic_gflop_s, 0.001..=1e7),
            ("f64_gflop_s", self.f64_gflop_s, 0.001..=1e7),
            ("matrix_gflop_s", self.matrix_gflop_s, 0.001..=1e8),
        ];
        all.into_iter()
            .try_for_each(|(key, value, range)| within(&format!("measured.{key}"), value, range))
    }
}

impl TunedCall {
    fn validate(&self, earlier: &[Self]) -> Result<(), String> {
        within("chunks", self.chunks, 1..=1024)?;
        within("chain_rows", self.chain_rows, 1..=1024)?;
        for (key, value, most) in
            [("group", self.group, 1024), ("vector_width", self.vector_width, 16)]
        {
            within(key, value, 1..=most)?;
            if let Some(value) = value.filter(|value| !value.is_power_of_two()) {
                return Err(format!("{key} is {value}, and must be a power of two"));
            }
        }
        let digit = |c: char| matches!(c, '0'..='9' | 'a'..='f');
        if self.program.len() != 16 || !self.program.chars().all(digit) {
            Err("program must be the 16 hexadecimal digits that `bench tune` wrote".to_owned())
        } else if self.in_place == Some(true) && self.chunks > Some(1) {
            Err("in_place moves nothing, so it cannot have chunks".to_owned())
        } else if earlier
            .iter()
            .any(|e| (&e.program, e.host_memory) == (&self.program, self.host_memory))
        {
            Err("an earlier one has the same program and host_memory".to_owned())
        } else {
            Ok(())
        }
    }
}

fn within<T: PartialOrd + std::fmt::Display>(
    key: &str,
    value: Option<T>,
    range: RangeInclusive<T>,
) -> Result<(), String> {
    match value.filter(|value| !range.contains(value)) {
        Some(value) => {
            Err(format!("{key} is {value}, and must be from {} to {}", range.start(), range.end()))
        }
        None => Ok(()),
    }
}
