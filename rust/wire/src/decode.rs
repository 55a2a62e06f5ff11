//! Records to the columns that a schema declares.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::column::{Column, Forecast};
use crate::record::{Key, Unreadable, read_record};
use crate::values::Kind;

/// What is told of names that are not declared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnknownNames {
    Nothing,
    OfBatch,
    OfEachRecord,
}

pub struct Decoder {
    declared: Vec<(bool, Kind)>,
    /// The column of each name, for context features and for feature lists.
    orders: [FxHashMap<Box<[u8]>, usize>; 2],
    unknown_names: UnknownNames,
}

#[derive(Debug, Default, PartialEq)]
pub struct Decoded<'a> {
    /// In the declared order, with a cell or a number of steps for every record.
    pub columns: Vec<Column>,
    /// These records have added nothing to the other fields.
    pub unreadable: Vec<(usize, Unreadable)>,
    pub unknown_names: BTreeSet<&'a [u8]>,
    /// The least unknown name of each record that has one.
    pub unknown_in_records: Vec<(usize, &'a [u8])>,
}

impl Decoder {
    pub fn new(declared: &[(Key, Kind)], unknown_names: UnknownNames) -> Self {
        let mut orders = [FxHashMap::default(), FxHashMap::default()];
        for (order, (key, _)) in declared.iter().enumerate() {
            orders[usize::from(key.is_sequence)].insert(key.name.into(), order);
        }
        Self {
            declared: declared
                .iter()
                .map(|(key, kind)| (key.is_sequence, *kind))
                .collect(),
            orders,
            unknown_names,
        }
    }

    /// Panics if the strings of one column come to 2 GiB.
    pub fn decode<'a>(&self, records: &[&'a [u8]]) -> Decoded<'a> {
        let new_column = |&(is_sequence, kind)| Column::new(is_sequence, kind);
        let mut columns: Vec<_> = self.declared.iter().map(new_column).collect();
        let (mut decoded, mut forecast) = (Decoded::default(), Forecast::new(records));
        let (mut touched, mut unknown) = (Vec::new(), Vec::new());
        for (row, record) in records.iter().enumerate() {
            touched.clear();
            unknown.clear();
            let outcome = read_record(record, |entry| {
                let Key { is_sequence, name } = entry.key;
                let Some(&order) = self.orders[usize::from(is_sequence)].get(name) else {
                    if self.unknown_names != UnknownNames::Nothing {
                        unknown.push(name);
                    }
                    return entry.count_items().map(drop);
                };
                if !columns[order].forget(row) {
                    touched.push(order);
                }
                columns[order].read(row, entry)
            });
            if let Err(reason) = outcome {
                for &order in &touched {
                    columns[order].forget(row);
                }
                decoded.unreadable.push((row, reason));
            } else if !unknown.is_empty() {
                decoded.unknown_names.extend(&unknown);
                if self.unknown_names == UnknownNames::OfEachRecord {
                    let least = unknown.iter().min().map(|name| (row, *name));
                    decoded.unknown_in_records.extend(least);
                }
            }
            if let Some(times) = forecast.after(record) {
                columns
                    .iter_mut()
                    .for_each(|column| column.make_room(times));
            }
        }
        columns
            .iter_mut()
            .for_each(|column| column.fill_gaps(records.len()));
        Decoded { columns, ..decoded }
    }
}
