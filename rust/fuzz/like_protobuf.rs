//! Any bytes must get the verdict and the values that Python's protobuf gives. See ./run.

#![no_main]

use std::collections::BTreeMap;

use libfuzzer_sys::fuzz_target;
use pyo3::prelude::*;
use seqbeam_wire::{Column, Decoder, Key, Kind, UnknownNames, Unreadable, Values};

const KINDS: [Kind; 3] = [Kind::Bytes, Kind::Float, Kind::Int64];

/// A kind, unless it is empty, and each value as text.
type Cell = (Option<Kind>, Vec<String>);
type Features = BTreeMap<(bool, String), Vec<Cell>>;

fn as_text<T: std::fmt::Debug>(values: impl IntoIterator<Item = T>) -> Vec<String> {
    values.into_iter().map(|it| format!("{it:?}")).collect()
}

fn ask_protobuf(py: Python, record: &[u8]) -> PyResult<Option<Features>> {
    type Answer<'py> = BTreeMap<(bool, String), Vec<(Option<String>, Bound<'py, PyAny>)>>;
    let oracle = py.import("tests.protobuf_reading")?;
    let answer: Option<Answer> = oracle.call_method1("features_of", (record,))?.extract()?;
    let cell = |(kind, values): (Option<String>, Bound<PyAny>)| -> PyResult<Cell> {
        Ok(match kind.as_deref() {
            None => (None, Vec::new()),
            Some("bytes_list") => (
                Some(Kind::Bytes),
                as_text(values.extract::<Vec<Vec<u8>>>()?),
            ),
            Some("float_list") => (Some(Kind::Float), as_text(values.extract::<Vec<f32>>()?)),
            Some(_) => (Some(Kind::Int64), as_text(values.extract::<Vec<i64>>()?)),
        })
    };
    let feature = |(key, cells): (_, Vec<_>)| {
        Ok((key, cells.into_iter().map(cell).collect::<PyResult<_>>()?))
    };
    answer
        .map(|it| it.into_iter().map(feature).collect())
        .transpose()
}

fn assert_holds(column: &Column, kind: Kind, cells: &[Cell]) {
    let own = |cell: &Cell| {
        if cell.0 == Some(kind) {
            cell.1.clone()
        } else {
            Vec::new()
        }
    };
    let counts: Vec<_> = cells.iter().map(|cell| own(cell).len() as i64).collect();
    assert_eq!(column.counts, counts);
    assert!(
        column
            .steps
            .as_ref()
            .is_none_or(|steps| *steps == [cells.len() as i64])
    );
    let values = match &column.values {
        Values::Bytes(strings) => {
            let value = |pair: &[i32]| &strings.data[pair[0] as usize..pair[1] as usize];
            as_text(strings.offsets.windows(2).map(value))
        }
        Values::Float(numbers) => as_text(numbers),
        Values::Int64(numbers) => as_text(numbers),
    };
    assert_eq!(values, cells.iter().flat_map(own).collect::<Vec<_>>());
    let kinds = cells
        .iter()
        .enumerate()
        .filter_map(|(step, cell)| Some((step, cell.0?)));
    let conflict: Vec<_> = kinds.filter(|(_, other)| *other != kind).take(1).collect();
    assert!(
        column
            .conflicts
            .iter()
            .map(|it| (it.step, it.kind))
            .eq(conflict)
    );
}

fn key((is_sequence, name): &(bool, String)) -> Key<'_> {
    Key {
        is_sequence: *is_sequence,
        name: name.as_bytes(),
    }
}

fuzz_target!(|record: &[u8]| {
    seqbeam_wire::count_items(record);
    seqbeam_wire::walk_frames(record, 0, record.len(), u64::MAX);
    let expected = Python::attach(|py| ask_protobuf(py, record)).unwrap();
    let scan = seqbeam_wire::scan(&[record], usize::MAX).unwrap();
    let undeclared = Decoder::new(&[], UnknownNames::OfBatch).decode(&[record]);
    assert_eq!(undeclared.unreadable, scan.unreadable);
    let Some(features) = expected else {
        assert_eq!(scan.unreadable, [(0, Unreadable::Malformed)]);
        return assert!(scan.columns.is_empty());
    };
    if scan.unreadable == [(0, Unreadable::Foreign)] {
        return assert!(features.values().flatten().all(|cell| cell.0.is_none()));
    }
    assert_eq!(scan.unreadable, []);
    assert_eq!(
        undeclared.unknown_names,
        features.keys().map(|it| it.1.as_bytes()).collect()
    );
    assert_eq!(scan.columns.len(), features.len());
    for (name, cells) in &features {
        let (_, column) = scan.columns.iter().find(|it| it.0 == key(name)).unwrap();
        assert_holds(
            column,
            cells.iter().find_map(|it| it.0).unwrap_or(Kind::Bytes),
            cells,
        );
    }
    for kind in KINDS {
        let declared: Vec<_> = features.keys().map(|name| (key(name), kind)).collect();
        let decoded = Decoder::new(&declared, UnknownNames::Nothing).decode(&[record]);
        for (column, cells) in decoded.columns.iter().zip(features.values()) {
            assert_holds(column, kind, cells);
        }
    }
});
