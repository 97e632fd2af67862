use super::{
    follower::Follower,
    layout::{CHUNK_BYTES, HEADER_BYTES, WORD},
    raw::{RawRecord, Record},
    reader::JournalFile,
    record::{Begin, Closer, Done, End, Held, Marker, Opening, Text},
    writer::{Journal, StorageMode},
};
use proptest::{prop_assert, prop_oneof, proptest, test_runner::Config as ProptestConfig};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use std::{collections::BTreeMap, fs, path::Path, thread, time::Duration};

const MODES: [StorageMode; 2] = [StorageMode::Mapped, StorageMode::Buffered];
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
    let journal = Journal::create(path, Some(StorageMode::Mapped)).unwrap();
    let mut stream = journal.new_stream();
    for time in 0..count {
        journal.append(&mut stream, &held(time));
    }
    journal.abandon();
    fs::read(path).unwrap()
}

#[test]
fn threads_that_race_with_maintenance_lose_nothing_and_are_read_in_order_of_time() {
    for mode in MODES {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let journal = &Journal::create(&path, Some(mode)).unwrap();
        thread::scope(|scope| {
            let write = move |first| {
                let mut stream = journal.new_stream();
                for time in (first..200_000).step_by(4) {
                    journal.append(&mut stream, &held(time));
                }
            };
            let writers: Vec<_> = (0..4)
                .map(|first| scope.spawn(move || write(first)))
                .collect();
            while !writers.iter().all(|writer| writer.is_finished()) {
                journal.maintain();
                journal.supply_for(Duration::from_millis(1));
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

const WRITERS: u64 = 4;
const MARKERS_OF_A_WRITER: u64 = 3000;

/// The messages of one writer. Most are short, and some fill a good part of a chunk.
fn messages(seed: u64, writer: u64) -> impl Iterator<Item = Vec<u8>> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed * WRITERS + writer);
    (0..MARKERS_OF_A_WRITER).map(move |_| {
        let longest = if random.random_ratio(1, 100) {
            30_000
        } else {
            60
        };
        vec![random.random_range(1..=u8::MAX); random.random_range(0..longest)]
    })
}

/// Appends markers whose `id` is the writer. Now and then it also flushes, as a program's exit or fault does.
fn write_markers(journal: &Journal, seed: u64, writer: u64) {
    let mut stream = journal.new_stream();
    for (time, message) in (1..).zip(messages(seed, writer)) {
        let marker = Marker {
            time,
            id: writer,
            length: message.len() as u32,
            ..Marker::default()
        };
        journal.append_with_tail(&mut stream, &marker, &message);
        match message.len() {
            7 => journal.flush(),
            8 => thread::yield_now(),
            9 => _ = journal.define_text(&message),
            _ => {}
        }
    }
}

#[test]
fn a_follower_that_races_with_writers_and_flushes_gets_each_record_once_and_whole() {
    for (seed, mode) in (0..6).zip(MODES.into_iter().cycle()) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let journal = &Journal::create(&path, Some(mode)).unwrap();
        let mut follower = Follower::open(&path).unwrap();
        let mut received = BTreeMap::<u64, Vec<Vec<u8>>>::new();
        let mut follow = || {
            follower.look().unwrap();
            let receive = |_, raw: RawRecord| {
                let marker = Opening::decode(raw).unwrap();
                let own = received.entry(marker.header().id).or_default();
                own.push(marker.text(raw).to_vec());
            };
            follower.events(u64::MAX, usize::MAX, receive).unwrap();
        };
        thread::scope(|scope| {
            let writers: Vec<_> = (0..WRITERS)
                .map(|writer| scope.spawn(move || write_markers(journal, seed, writer)))
                .collect();
            while !writers.iter().all(|writer| writer.is_finished()) {
                journal.maintain();
                follow();
            }
        });
        journal.flush();
        follow();

        assert!(journal.failure().is_none());
        for writer in 0..WRITERS {
            let own = received.remove(&writer).unwrap();
            assert!(
                own.into_iter().eq(messages(seed, writer)),
                "seed {seed}, writer {writer}"
            );
        }
    }
}

#[test]
#[should_panic(expected = "a record fits in a chunk")]
fn a_record_that_no_chunk_can_hold_is_not_written() {
    let folder = tempfile::tempdir().unwrap();
    let journal = Journal::create(&folder.path().join("journal"), None).unwrap();
    journal.append_with_tail(&mut journal.new_stream(), &held(1), &[1; CHUNK_BYTES]);
}

#[test]
fn last_words_that_are_zero_take_no_room_and_come_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let journal = Journal::create(&path, Some(StorageMode::Mapped)).unwrap();
    let mut stream = journal.new_stream();
    let records = [(0, 0), (7, 0), (0, 7)].map(|(id, ns)| Held { time: 1, id, ns });
    for record in records.iter() {
        journal.append(&mut stream, record);
    }

    let file = JournalFile::open(&path).unwrap();
    assert_eq!(read_events(&file), records);
    let mut events = file.events().unwrap();
    assert!(
        std::iter::from_fn(|| events.next().unwrap().map(|(_, raw)| raw.length())).eq([16, 24, 32])
    );
}

/// Steps that are mostly small, and else at the limit of one of a repeat's fields, or backwards.
fn step(random: &mut Xoshiro256PlusPlus) -> u64 {
    let limit = 1u64 << [7, 13, 29, 32][random.random_range(0..4)];
    match random.random_range(0..40) {
        0 => limit - 1,
        1 => limit,
        2 => u64::MAX,
        _ => random.random_range(0..4),
    }
}

#[test]
fn repeats_come_back_as_they_were_written_and_take_far_less_room() {
    for (seed, mode) in (1..).zip(MODES) {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let journal = Journal::create(&path, Some(mode)).unwrap();
        let mut stream = journal.new_stream();
        let mut written = Vec::new();
        let [mut time, mut id, mut start] = [0u64; 3];
        for _ in 0..30_000 {
            for number in [&mut time, &mut id, &mut start] {
                *number = number.wrapping_add(step(&mut random));
            }
            let shared = random.random_range(0..2);
            let begin = Begin {
                time,
                id,
                parent: [0, id.wrapping_sub(step(&mut random))][random.random_range(0..2)],
                site: shared,
                ..Begin::default()
            };
            let end = start.wrapping_add(step(&mut random));
            let done = Done {
                time,
                id,
                start,
                end,
                clock: shared,
                unused: 0,
            };
            let ending = End {
                time,
                id,
                flags: shared,
                ..End::default()
            };
            journal.append(&mut stream, &begin);
            journal.append(&mut stream, &done);
            journal.append(&mut stream, &ending);
            written.extend([
                (Some(Opening::Begin(begin)), None),
                (None, Some(Closer::Done(done))),
                (None, Some(Closer::End(ending))),
            ]);
        }
        journal.flush();

        let file = JournalFile::open(&path).unwrap();
        let mut events = file.events().unwrap();
        let mut stored_bytes = 0;
        for expected in &written {
            let (_, raw) = events.next().unwrap().unwrap();
            assert_eq!((Opening::decode(raw), Closer::decode(raw)), *expected);
            stored_bytes += raw.length();
        }
        assert!(events.next().unwrap().is_none() && !file.is_damaged());
        assert!(stored_bytes < written.len() * size_of::<End>() * 2 / 3);
    }
}

#[test]
fn a_text_longer_than_a_chunk_comes_back_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let text: Vec<u8> = (0..3 * CHUNK_BYTES + 5).map(|i| (i % 251) as u8).collect();
    let id = Journal::create(&path, Some(StorageMode::Mapped))
        .unwrap()
        .define_text(&text);

    let mut read = Vec::new();
    let collect = |record: RawRecord| {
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
    let journal = Journal::create(&path, Some(StorageMode::Buffered)).unwrap();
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
    bytes[8] = 3;
    assert!(refusal(&bytes).contains("version 3"));
    assert!(refusal(b"Kind,Agent_Id").contains("not an hsaprof journal"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn a_journal_cut_at_any_byte_gives_exactly_its_whole_records(
        cut in prop_oneof![0..5000usize, 0..150_000usize],
    ) {
        let folder = tempfile::tempdir().unwrap();
        let bytes = write_one_stream(&folder.path().join("whole"), 6000);
        let path = folder.path().join("cut");
        fs::write(&path, &bytes[..cut]).unwrap();

        let in_chunks = cut.saturating_sub(HEADER_BYTES);
        let fitting = |bytes: usize| bytes.saturating_sub(WORD) / HELD_BYTES;
        let whole =
            in_chunks / CHUNK_BYTES * fitting(CHUNK_BYTES) + fitting(in_chunks % CHUNK_BYTES);
        let file = JournalFile::open(&path).unwrap();
        prop_assert!(
            read_events(&file)
                .into_iter()
                .eq((0..whole as u64).map(held))
        );
        prop_assert!(file.is_cut());
    }

    #[test]
    fn an_impossible_length_costs_the_rest_of_one_chunk_and_is_told(
        record in 0..2000usize,
        length in 65536..u32::MAX,
    ) {
        let folder = tempfile::tempdir().unwrap();
        let mut bytes = write_one_stream(&folder.path().join("whole"), 3000);
        bytes[HEADER_BYTES + WORD + record * HELD_BYTES + 4..][..4]
            .copy_from_slice(&length.to_le_bytes());
        let path = folder.path().join("damaged");
        fs::write(&path, bytes).unwrap();

        let in_first_chunk = ((CHUNK_BYTES - WORD) / HELD_BYTES) as u64;
        let file = JournalFile::open(&path).unwrap();
        prop_assert!(
            read_events(&file)
                .into_iter()
                .eq((0..record as u64).chain(in_first_chunk..3000).map(held))
        );
        prop_assert!(file.is_damaged());
    }
}
