use super::{
    reader::JournalFile,
    record::{Held, Record, Text},
    writer::{Journal, Mode},
    *,
};
use proptest::{prelude::*, test_runner::RngSeed};
use std::{fs, path::Path};

const MODES: [Mode; 2] = [Mode::Mapped, Mode::Buffered];
const HELD_BYTES: usize = WORD + size_of::<Held>();

/// Its last word is not zero, so each takes the same room.
fn held(time: u64) -> Held {
    Held {
        time,
        id: !time,
        ns: time * 3 + 1,
    }
}

fn read_events(journal: &JournalFile) -> Vec<Held> {
    let mut events = journal.events().unwrap();
    std::iter::from_fn(|| events.next().unwrap().map(|(_, record)| record.read())).collect()
}

fn write_one_stream(path: &Path, count: u64) -> Vec<u8> {
    let journal = Journal::create(path, Some(Mode::Mapped)).unwrap();
    let mut stream = journal.new_stream();
    (0..count).for_each(|time| journal.append(&mut stream, &held(time)));
    journal.abandon();
    fs::read(path).unwrap()
}

#[test]
fn threads_that_race_with_maintenance_lose_nothing_and_are_read_in_order_of_time() {
    for mode in MODES {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let journal = &Journal::create(&path, Some(mode)).unwrap();
        std::thread::scope(|scope| {
            let write = move |first| {
                let mut stream = journal.new_stream();
                (first..200_000)
                    .step_by(4)
                    .for_each(|time| journal.append(&mut stream, &held(time)));
            };
            let writers: Vec<_> = (0..4)
                .map(|first| scope.spawn(move || write(first)))
                .collect();
            while !writers.iter().all(|writer| writer.is_finished()) {
                journal.maintain();
                journal.supply_for(std::time::Duration::from_millis(1));
            }
        });
        journal.flush();

        let file = JournalFile::open(&path).unwrap();
        assert!(
            read_events(&file).into_iter().eq((0..200_000).map(held)),
            "{mode:?}"
        );
        assert!(
            !file.is_cut() && !file.is_damaged() && file.failure().is_none(),
            "{mode:?}"
        );
    }
}

#[test]
fn last_words_that_are_zero_take_no_room_and_come_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let journal = Journal::create(&path, Some(Mode::Mapped)).unwrap();
    let (mut stream, records) = (
        journal.new_stream(),
        [(0, 0), (7, 0), (0, 7)].map(|(id, ns)| Held { time: 1, id, ns }),
    );
    records
        .iter()
        .for_each(|record| journal.append(&mut stream, record));

    let file = JournalFile::open(&path).unwrap();
    assert_eq!(read_events(&file), records);
    let mut events = file.events().unwrap();
    assert!(
        std::iter::from_fn(|| events.next().unwrap().map(|(_, raw)| raw.length())).eq([16, 24, 32])
    );
}

#[test]
fn a_text_longer_than_a_chunk_comes_back_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let text: Vec<u8> = (0..3 * CHUNK_BYTES + 5).map(|i| (i % 251) as u8).collect();
    let id = Journal::create(&path, Some(Mode::Mapped))
        .unwrap()
        .define_text(&text);

    let mut read = Vec::new();
    let collect = |record: reader::RawRecord| {
        let piece: Text = record.read();
        assert_eq!((record.kind, piece.id), (Text::KIND, id));
        read.extend_from_slice(record.tail::<Text>(piece.length));
    };
    JournalFile::open(&path)
        .unwrap()
        .definitions(collect)
        .unwrap();
    assert_eq!(read, text);
}

#[test]
fn a_journal_is_live_until_its_writer_lets_go() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let journal = Journal::create(&path, Some(Mode::Buffered)).unwrap();
    assert!(JournalFile::open(&path).unwrap().is_live());
    journal.abandon();
    assert!(!JournalFile::open(&path).unwrap().is_live());
}

#[test]
fn a_newer_version_and_a_foreign_file_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let mut bytes = write_one_stream(&path, 1);
    let refusal = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        JournalFile::open(&path).err().unwrap().to_string()
    };
    bytes[8] = 2;
    assert!(refusal(&bytes).contains("version 2"));
    assert!(refusal(b"Kind,Agent_Id").contains("not an hsaprof journal"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_journal_cut_at_any_byte_gives_exactly_its_whole_records(cut in prop_oneof![0..5000usize, 0..150_000usize]) {
        let folder = tempfile::tempdir().unwrap();
        let bytes = write_one_stream(&folder.path().join("whole"), 6000);
        let path = folder.path().join("cut");
        fs::write(&path, &bytes[..cut]).unwrap();

        let in_chunks = cut.saturating_sub(HEADER_BYTES);
        let fitting = |bytes: usize| bytes.saturating_sub(WORD) / HELD_BYTES;
        let whole = in_chunks / CHUNK_BYTES * fitting(CHUNK_BYTES) + fitting(in_chunks % CHUNK_BYTES);
        let file = JournalFile::open(&path).unwrap();
        prop_assert!(read_events(&file).into_iter().eq((0..whole as u64).map(held)));
        prop_assert!(file.is_cut());
    }

    #[test]
    fn an_impossible_length_costs_the_rest_of_one_chunk_and_is_told(record in 0..2000usize, length in 65536..u32::MAX) {
        let folder = tempfile::tempdir().unwrap();
        let mut bytes = write_one_stream(&folder.path().join("whole"), 3000);
        bytes[HEADER_BYTES + WORD + record * HELD_BYTES + 4..][..4].copy_from_slice(&length.to_le_bytes());
        let path = folder.path().join("damaged");
        fs::write(&path, bytes).unwrap();

        let in_first_chunk = ((CHUNK_BYTES - WORD) / HELD_BYTES) as u64;
        let file = JournalFile::open(&path).unwrap();
        prop_assert!(read_events(&file).into_iter().eq((0..record as u64).chain(in_first_chunk..3000).map(held)));
        prop_assert!(file.is_damaged());
    }
}
