//! What the report asks of polars. Its frames hold keys and figures, and a column of indices leads
//! back from a row to what it stands for.

use polars::prelude::{
    ChunkCompareIneq, Column, DataFrame, NamedFrom, PolarsResult, Series, SortMultipleOptions,
    UniqueKeepStrategy,
};

/// A column with a value for each item.
pub(super) fn column<T, V>(name: &str, items: &[T], value: impl Fn(&T) -> V) -> Column
where
    Series: NamedFrom<Vec<V>, [V]>,
{
    Column::new(name.into(), items.iter().map(value).collect::<Vec<V>>())
}

/// The `columns`, after one called `index` that numbers the rows.
pub(super) fn numbered(index: &str, columns: Vec<Column>) -> PolarsResult<DataFrame> {
    DataFrame::new_infer_height(columns)?.with_row_index(index.into(), None)
}

pub(super) fn indices(frame: &DataFrame, name: &str) -> PolarsResult<Vec<usize>> {
    Ok(frame.column(name)?.u32()?.into_no_null_iter().map(|index| index as usize).collect())
}

/// Of the rows with the same `keys`, the greatest by the first of the `ranks` that differs.
pub(super) fn best(frame: &DataFrame, keys: &[&str], ranks: &[&str]) -> PolarsResult<DataFrame> {
    let order = SortMultipleOptions::new().with_order_descending(true).with_maintain_order(true);
    distinct(&frame.sort(ranks, order)?, keys)
}

/// The first of the rows with the same `keys`.
pub(super) fn distinct(frame: &DataFrame, keys: &[&str]) -> PolarsResult<DataFrame> {
    let keys: Vec<String> = keys.iter().map(|&key| key.to_owned()).collect();
    frame.unique_stable(Some(&keys), UniqueKeepStrategy::First, None)
}

/// The `keys` that go with at least two values of `member`, and how many in `MEMBER_count`.
pub(super) fn shared(frame: &DataFrame, keys: &[&str], member: &str) -> PolarsResult<DataFrame> {
    let members = distinct(frame, &[keys, &[member]].concat())?;
    let counts = members.group_by_stable(keys)?.select([member]).count()?;
    counts.filter(&counts.column(&format!("{member}_count"))?.u32()?.gt(1))
}

/// The indices in two columns, row by row, in rising order.
pub(super) fn pairs(frame: &DataFrame, names: [&str; 2]) -> PolarsResult<Vec<(usize, usize)>> {
    let sorted = frame.sort(names, SortMultipleOptions::new())?;
    Ok(indices(&sorted, names[0])?.into_iter().zip(indices(&sorted, names[1])?).collect())
}
