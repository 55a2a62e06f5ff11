//! Records to columns with no schema, for inference: a column for each name and kind that occurs.

use rustc_hash::FxHashMap;

use crate::column::{Column, Forecast, first_kind};
use crate::record::{Key, Unreadable, read_record};
use crate::values::Kind;

#[derive(Debug, PartialEq)]
pub struct Scan<'a> {
    /// A record's feature is in the column of its first value's kind; with no value, of bytes.
    pub columns: Vec<(Key<'a>, Column)>,
    pub unreadable: Vec<(usize, Unreadable)>,
}

#[derive(Debug, PartialEq)]
pub struct TooManyFeatures;

/// A key, and its column of each kind.
struct Feature<'a> {
    key: Key<'a>,
    columns: [Option<Box<Column>>; 3],
}

impl Feature<'_> {
    fn columns(&mut self) -> impl Iterator<Item = &mut Column> {
        self.columns.iter_mut().flatten().map(Box::as_mut)
    }

    fn forget(&mut self, row: usize) -> bool {
        self.columns().any(|column| column.forget(row))
    }
}

/// Panics if the strings of one column come to 2 GiB.
pub fn scan<'a>(records: &[&'a [u8]], max_features: usize) -> Result<Scan<'a>, TooManyFeatures> {
    let (mut features, mut numbers) = (Vec::<Feature>::new(), FxHashMap::default());
    let (mut unreadable, mut touched) = (Vec::new(), Vec::new());
    let mut forecast = Forecast::new(records);
    for (row, record) in records.iter().enumerate() {
        let known = features.len();
        touched.clear();
        let outcome = read_record(record, |entry| {
            if features.len() > max_features {
                return entry.count_items().map(drop); // Only to see whether the record is sound.
            }
            let key = entry.key;
            let number = *numbers.entry(key).or_insert_with(|| {
                let columns = Default::default();
                features.push(Feature { key, columns });
                features.len() - 1
            });
            if !features[number].forget(row) {
                touched.push(number);
            }
            let kind = first_kind(entry)?.unwrap_or(Kind::Bytes);
            features[number].columns[kind as usize - 1]
                .get_or_insert_with(|| Box::new(Column::new(key.is_sequence, kind)))
                .read(row, entry)
        });
        if let Err(reason) = outcome {
            for &number in &touched {
                features[number].forget(row);
            }
            for feature in features.drain(known..) {
                numbers.remove(&feature.key);
            }
            unreadable.push((row, reason));
        } else if features.len() > max_features {
            return Err(TooManyFeatures);
        }
        if let Some(times) = forecast.after(record) {
            let columns = features.iter_mut().flat_map(Feature::columns);
            columns.for_each(|column| column.make_room(times));
        }
    }
    let columns = features
        .into_iter()
        .flat_map(|Feature { key, columns }| columns.into_iter().flatten().map(move |c| (key, *c)))
        .filter(|(_, column)| !column.rows.is_empty())
        .collect();
    Ok(Scan {
        columns,
        unreadable,
    })
}
