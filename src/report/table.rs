//! A table of the report is defined once, and text, Markdown, JSON and the page are all made from that definition.
//!
//! A definition has items, one for each row, and columns. A *column* is shown to people, and is also in the JSON if it
//! has a key. A *field* is in the JSON alone.

use super::{cell::Cell, layout::Layout};
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::cmp::Ordering;

/// What the renderers know of a table.
pub trait Table {
    /// The rows and columns that people see under this layout.
    fn view(&self, layout: Layout) -> TableView;

    /// Adds the table to a JSON report. Where its key is there already, each row gains this table's keys.
    fn add_json(&self, report: &mut Map<String, Value>);
}

#[derive(Serialize)]
pub struct TableView {
    pub title: String,
    /// Sentences that stand before the table.
    pub lead: Vec<String>,
    /// A column with nothing under its heading is left out.
    pub columns: Vec<ColumnView>,
    pub rows: Vec<RowView>,
    /// How many items have no row, because of the layout's limit.
    #[serde(skip)]
    pub left_out: usize,
    /// A sentence that stands for the table if it has no rows.
    #[serde(skip)]
    pub if_empty: Option<&'static str>,
    #[serde(skip)]
    pub is_for_page_only: bool,
}

#[derive(Serialize)]
pub struct ColumnView {
    pub heading: String,
    pub is_numeric: bool,
}

#[derive(Serialize)]
pub struct RowView {
    pub texts: Vec<String>,
    /// The numbers behind the texts, by which the page sorts.
    pub numbers: Vec<Option<f64>>,
    /// Whether the row is a part of the last row above it that is not.
    pub is_part: bool,
    pub link: Option<Link>,
}

/// The events of the page's timeline that a row is about.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// An index into the ranked sites.
    Site(usize),
    /// A kernel's symbol.
    Kernel(String),
    Variable(String),
    /// A step's index.
    Step(u64),
    Samples {
        file: Option<String>,
        line: Option<u32>,
        function: Option<String>,
    },
}

type Getter<'a, Item, Output> = Box<dyn Fn(&Item) -> Output + 'a>;
type Comparison<'a, Item> = Box<dyn Fn(&Item, &Item) -> Ordering + 'a>;

pub struct Column<'a, Item> {
    heading: String,
    is_numeric: bool,
    key: Option<String>,
    cell: Getter<'a, Item, Cell>,
    unknown_text: &'static str,
    is_blank: Getter<'a, Item, bool>,
    is_dash: Getter<'a, Item, bool>,
}

impl<'a, Item> Column<'a, Item> {
    /// Puts the column in the JSON. A key such as `kernels.ns` names a key of an inner object.
    pub fn key(&mut self, key: impl Into<String>) -> &mut Self {
        self.key = Some(key.into());
        self
    }

    /// What people see for an unknown value, instead of a dash. The JSON has null.
    pub fn unknown_as(&mut self, text: &'static str) -> &mut Self {
        self.unknown_text = text;
        self
    }

    /// Shows people nothing where the value would only be noise. The JSON keeps it.
    pub fn blank_if(&mut self, is_blank: impl Fn(&Item) -> bool + 'a) -> &mut Self {
        self.is_blank = Box::new(is_blank);
        self
    }

    /// Shows people a dash where the value means nothing. The JSON keeps it.
    pub fn dash_if(&mut self, is_dash: impl Fn(&Item) -> bool + 'a) -> &mut Self {
        self.is_dash = Box::new(is_dash);
        self
    }

    fn text(&self, item: &Item, cell: &Cell) -> String {
        match cell {
            _ if (self.is_blank)(item) => String::new(),
            _ if (self.is_dash)(item) => "-".into(),
            Cell::Unknown => self.unknown_text.into(),
            known => known.text(),
        }
    }
}

enum JsonPart<'a, Item> {
    /// The index of a column, which is in the JSON if it has a key.
    Column(usize),
    Field(String, Getter<'a, Item, Value>),
    Fields(Getter<'a, Item, Value>),
}

pub struct Definition<'a, Item> {
    title: String,
    items: Vec<Item>,
    columns: Vec<Column<'a, Item>>,
    json_parts: Vec<JsonPart<'a, Item>>,
    /// Each key of the report, and which items are listed under it.
    json_lists: Vec<(&'static str, Getter<'a, Item, bool>)>,
    is_shown: Getter<'a, Item, bool>,
    order: Comparison<'a, Item>,
    parts: Getter<'a, Item, Vec<Item>>,
    link: Getter<'a, Item, Option<Link>>,
    /// Sentences that stand before the table.
    pub lead: Vec<String>,
    /// Rows that people see above and below the items, whatever the limit.
    pub above: Vec<Item>,
    pub below: Vec<Item>,
    /// A minor table shows half as many rows.
    pub is_minor: bool,
    /// Whether the table has too much detail for a terminal.
    pub is_for_page_only: bool,
    pub if_empty: Option<&'static str>,
}

/// Sets a key that may have dots.
fn set(object: &mut Value, key: &str, value: Value) {
    *key.split('.').fold(object, |inner, name| &mut inner[name]) = value;
}

fn extend(object: &mut Value, more: Value) {
    if let (Value::Object(object), Value::Object(more)) = (object, more) {
        object.extend(more);
    }
}

/// The keys of both objects.
pub fn join(mut first: Value, second: Value) -> Value {
    extend(&mut first, second);
    first
}

impl<'a, Item: 'a> Definition<'a, Item> {
    pub fn new(title: impl Into<String>, items: impl IntoIterator<Item = Item>) -> Self {
        Self {
            title: title.into(),
            items: items.into_iter().collect(),
            columns: Vec::new(),
            json_parts: Vec::new(),
            json_lists: Vec::new(),
            is_shown: Box::new(|_| true),
            order: Box::new(|_, _| Ordering::Equal),
            parts: Box::new(|_| Vec::new()),
            link: Box::new(|_| None),
            lead: Vec::new(),
            above: Vec::new(),
            below: Vec::new(),
            is_minor: false,
            is_for_page_only: false,
            if_empty: None,
        }
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }

    /// Lists the items in the JSON report, under this key.
    pub fn json(&mut self, key: &'static str) {
        self.json_if(key, |_| true);
    }

    pub fn json_if(&mut self, key: &'static str, is_listed: impl Fn(&Item) -> bool + 'a) {
        self.json_lists.push((key, Box::new(is_listed)));
    }

    /// Chooses the items that people see.
    pub fn show_if(&mut self, is_shown: impl Fn(&Item) -> bool + 'a) {
        self.is_shown = Box::new(is_shown);
    }

    /// Shows people the largest first. The JSON keeps the order of the items.
    pub fn rank_by<Size: Ord>(&mut self, size: impl Fn(&Item) -> Size + 'a) {
        self.order = Box::new(move |one, other| size(other).cmp(&size(one)));
    }

    /// Shows people further rows under an item, which are parts of it.
    pub fn parts(&mut self, parts: impl Fn(&Item) -> Vec<Item> + 'a) {
        self.parts = Box::new(parts);
    }

    pub fn link(&mut self, link: impl Fn(&Item) -> Option<Link> + 'a) {
        self.link = Box::new(link);
    }

    pub fn field<Field: Serialize>(
        &mut self,
        key: impl Into<String>,
        field: impl Fn(&Item) -> Field + 'a,
    ) {
        self.json_parts.push(JsonPart::Field(
            key.into(),
            Box::new(move |item| json!(field(item))),
        ));
    }

    /// Adds every key of an object to each row of the JSON.
    pub fn fields(&mut self, object: impl Fn(&Item) -> Value + 'a) {
        self.json_parts.push(JsonPart::Fields(Box::new(object)));
    }

    /// A column of numbers. The methods below are short for the usual kinds.
    pub fn figure(
        &mut self,
        heading: &str,
        cell: impl Fn(&Item) -> Option<Cell> + 'a,
    ) -> &mut Column<'a, Item> {
        self.json_parts.push(JsonPart::Column(self.columns.len()));
        self.columns.push(Column {
            heading: heading.into(),
            is_numeric: true,
            key: None,
            cell: Box::new(move |item| cell(item).unwrap_or(Cell::Unknown)),
            unknown_text: "-",
            is_blank: Box::new(|_| false),
            is_dash: Box::new(|_| false),
        });
        self.columns.last_mut().expect("a column was just added")
    }

    pub fn time<Ns: Into<Option<u64>>>(
        &mut self,
        heading: &str,
        ns: impl Fn(&Item) -> Ns + 'a,
    ) -> &mut Column<'a, Item> {
        self.figure(heading, move |item| ns(item).into().map(Cell::Time))
    }

    pub fn bytes<Bytes: Into<Option<u64>>>(
        &mut self,
        heading: &str,
        bytes: impl Fn(&Item) -> Bytes + 'a,
    ) -> &mut Column<'a, Item> {
        self.figure(heading, move |item| bytes(item).into().map(Cell::Bytes))
    }

    pub fn count(
        &mut self,
        heading: &str,
        count: impl Fn(&Item) -> u64 + 'a,
    ) -> &mut Column<'a, Item> {
        self.figure(heading, move |item| Some(Cell::Count(count(item))))
    }

    pub fn share(
        &mut self,
        heading: &str,
        part: impl Fn(&Item) -> u64 + 'a,
        whole: impl Fn(&Item) -> u64 + 'a,
    ) -> &mut Column<'a, Item> {
        self.figure(heading, move |item| {
            Some(Cell::Share {
                part: part(item),
                whole: whole(item),
            })
        })
    }

    /// A column of names or source locations. An unknown one is blank.
    pub fn text<Text: Into<Option<String>>>(
        &mut self,
        heading: &str,
        text: impl Fn(&Item) -> Text + 'a,
    ) -> &mut Column<'a, Item> {
        let column = self.figure(heading, move |item| text(item).into().map(Cell::Text));
        column.is_numeric = false;
        column.unknown_as("")
    }

    fn add_keys(&self, item: &Item, row: &mut Value) {
        for part in &self.json_parts {
            match part {
                JsonPart::Column(index) => {
                    let column = &self.columns[*index];
                    if let Some(key) = &column.key {
                        set(row, key, (column.cell)(item).json());
                    }
                }
                JsonPart::Field(key, field) => set(row, key, field(item)),
                JsonPart::Fields(object) => extend(row, object(item)),
            }
        }
    }

    /// The items as JSON objects, for a table that lies within another's row.
    pub fn json_rows(&self) -> Vec<Value> {
        let row_of = |item| {
            let mut row = json!({});
            self.add_keys(item, &mut row);
            row
        };
        self.items.iter().map(row_of).collect()
    }

    fn row(&self, item: &Item, is_part: bool) -> RowView {
        let mut row = RowView {
            texts: Vec::new(),
            numbers: Vec::new(),
            is_part,
            link: (self.link)(item),
        };
        for column in &self.columns {
            let cell = (column.cell)(item);
            row.texts.push(column.text(item, &cell));
            row.numbers.push(cell.json().as_f64());
        }
        row
    }
}

impl TableView {
    fn drop_empty_columns(&mut self) {
        for column in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row.texts[column].is_empty()) {
                self.columns.remove(column);
                for row in &mut self.rows {
                    row.texts.remove(column);
                    row.numbers.remove(column);
                }
            }
        }
    }
}

impl<'a, Item: 'a> Table for Definition<'a, Item> {
    fn view(&self, layout: Layout) -> TableView {
        let has_columns = !self.columns.is_empty();
        let mut items: Vec<_> = self
            .items
            .iter()
            .filter(|item| has_columns && (self.is_shown)(item))
            .collect();
        items.sort_by(|one, other| (self.order)(one, other));
        let limit = layout
            .most_rows()
            .div_ceil(if self.is_minor { 2 } else { 1 });
        let mut rows: Vec<_> = self
            .above
            .iter()
            .map(|item| self.row(item, false))
            .collect();
        for item in items.iter().take(limit) {
            rows.push(self.row(item, false));
            rows.extend((self.parts)(item).iter().map(|part| self.row(part, true)));
        }
        rows.extend(self.below.iter().map(|item| self.row(item, false)));
        let columns = self.columns.iter().map(|column| ColumnView {
            heading: column.heading.clone(),
            is_numeric: column.is_numeric,
        });
        let mut view = TableView {
            title: self.title.clone(),
            lead: self.lead.clone(),
            columns: columns.collect(),
            rows,
            left_out: items.len().saturating_sub(limit),
            if_empty: self.if_empty,
            is_for_page_only: self.is_for_page_only,
        };
        view.drop_empty_columns();
        view
    }

    fn add_json(&self, report: &mut Map<String, Value>) {
        for (key, is_listed) in &self.json_lists {
            let items: Vec<_> = self.items.iter().filter(|item| is_listed(item)).collect();
            let rows = report
                .entry(*key)
                .or_insert_with(|| json!(vec![json!({}); items.len()]));
            for (index, item) in items.into_iter().enumerate() {
                self.add_keys(item, &mut rows[index]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes() -> Definition<'static, (&'static str, Option<u64>)> {
        let mut table = Definition::new("Sizes", [("a", Some(0)), ("b", Some(2048)), ("c", None)]);
        table.json("sizes");
        table.rank_by(|(_, bytes)| *bytes);
        table.text("Name", |(name, _)| name.to_string()).key("name");
        table.text("Unused", |_| None);
        table
            .bytes("Size", |(_, bytes)| *bytes)
            .key("size.bytes")
            .blank_if(|(_, bytes)| *bytes == Some(0));
        table
    }

    #[test]
    fn people_see_the_largest_rows_and_the_columns_that_are_used() {
        let view = sizes().view(Layout {
            top: 2,
            ..Layout::COMPLETE
        });
        let texts: Vec<_> = view.rows.iter().map(|row| row.texts.clone()).collect();
        assert_eq!(texts, [["b", "2.00 KiB"], ["a", ""]]);
        assert_eq!(view.left_out, 1);
    }

    #[test]
    fn json_has_every_item_and_null_for_what_is_unknown() {
        let mut report = Map::new();
        sizes().add_json(&mut report);
        let mut ranks = Definition::new("Ranks", [2, 1, 3]);
        ranks.json("sizes");
        ranks.field("size.rank", |rank| *rank);
        ranks.add_json(&mut report);
        let expected = json!([
            { "name": "a", "size": { "bytes": 0, "rank": 2 } },
            { "name": "b", "size": { "bytes": 2048, "rank": 1 } },
            { "name": "c", "size": { "bytes": null, "rank": 3 } },
        ]);
        assert_eq!(report["sizes"], expected);
    }
}
