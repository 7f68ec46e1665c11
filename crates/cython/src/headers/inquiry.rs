//! One round of questions to the C compiler.
//!
//! The front end never waits for the compiler. Where it lacks an answer, it notes the question and
//! carries on with the declaration as written. All open questions are then put in one run, and the
//! module is compiled again, until none is left. Most modules take two rounds, of which the first
//! ends with their declarations.
//!
//! No guess outlives the last round: there, a name without its answers is an error where it is used.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::cpp;
use hotloop_ir::{Diagnostic, SourceId, Sources, Span};

use super::macros::Macro;
use super::mentions::NameMentions;
use super::probes::{Fact, Question};
use super::{Answer, Answers, Culprit, Export, Failure, Piece, ShimBuilder, words, wrappers};

#[derive(Debug, Default)]
pub struct Inquiry {
    /// No header is read, and declarations are believed.
    pub is_trusting: bool,
    pub is_cpp: bool,
    /// A file of the module has said that it is C++.
    pub wants_cpp: Cell<bool>,
    answers: Answers,
    /// What the answers were given for.
    preamble: Vec<String>,
    /// Why no question can be answered.
    failure: Option<Failure>,
    /// See [`NameMentions`]. Until the whole module has been declared, any name may be.
    wanted: Option<HashSet<String>>,
    notes: RefCell<Notes>,
}

/// What the front end has come upon in this round.
#[derive(Debug, Default)]
struct Notes {
    includes: Vec<Include>,
    /// The names that verbatim code makes macros of.
    macros: HashSet<String>,
    mentions: NameMentions,
    /// Each question with the declared name that needs it, unless a function's body does.
    open: Vec<(Option<String>, Question)>,
    /// The probes whose answers were used.
    answered: BTreeSet<String>,
    /// The declarations that a header contradicts, or that could not be checked.
    blamed: HashSet<Span>,
}

/// A part of the shim's preamble.
#[derive(Debug)]
struct Include {
    /// The header that it includes or follows.
    header: Option<String>,
    text: String,
    /// The `cdef extern` block or the `cimport` that asks for it.
    span: Span,
}

/// The declaration for which a question is asked.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    /// The name whose use makes the answer matter. `None` if it is in use.
    pub name: Option<&'a str>,
    pub span: Span,
}

pub enum Reply {
    Known(Fact),
    /// The next round will know.
    Pending,
    /// With the compiler's reason.
    Rejected(String),
}

impl Inquiry {
    pub fn first(is_trusting: bool) -> Self {
        Self { is_trusting, ..Self::default() }
    }

    /// The first round again, for a module that has turned out to be C++.
    pub fn as_cpp(&self) -> Self {
        Self {
            is_cpp: true,
            is_trusting: self.is_trusting,
            failure: self.failure.clone(),
            ..Self::default()
        }
    }

    pub fn mentions(&self) -> RefMut<'_, NameMentions> {
        RefMut::map(self.notes.borrow_mut(), |notes| &mut notes.mentions)
    }

    /// As in Cython, a header comes where it is first named, with the code of all its blocks.
    pub fn include(&self, header: Option<&str>, verbatim: Option<&str>, span: Span) {
        let Notes { includes, macros, .. } = &mut *self.notes.borrow_mut();
        let directive = header.map(|name| match name.starts_with('<') && name.ends_with('>') {
            true => format!("#include {name}"),
            false => format!("#include \"{name}\""),
        });
        for text in directive.as_deref().into_iter().chain(verbatim) {
            if includes.iter().all(|known| known.text != text) {
                let last = includes
                    .iter()
                    .rposition(|it| header.is_some() && it.header.as_deref() == header);
                let include =
                    Include { header: header.map(str::to_owned), text: text.into(), span };
                includes.insert(last.map_or(includes.len(), |last| last + 1), include);
            }
        }
        let lines = verbatim.unwrap_or_default().lines().map(str::trim_start);
        let directives = lines.filter_map(|line| line.strip_prefix('#')).map(str::trim_start);
        let defined = directives.filter_map(|line| words(line.strip_prefix("define")?).next());
        macros.extend(defined.map(str::to_owned));
    }

    pub fn is_verbatim_macro(&self, name: &str) -> bool {
        self.notes.borrow().macros.contains(name)
    }

    /// Fails if the asker's questions will get no answers.
    pub fn is_open_to(&self, asker: Asker) -> Result<(), Diagnostic> {
        match (&self.failure, &self.wanted, asker.name) {
            (Some(failure), ..) => Err(self.blame(self.diagnose(failure, &[], Some(asker.span)))),
            (_, Some(wanted), Some(name)) if !wanted.contains(name) => {
                let message = format!("the C compiler has not been asked about `{name}`");
                let help = "name it in the module's own text";
                Err(self.blame(Diagnostic::new(message, asker.span).with_help(help)))
            }
            _ => Ok(()),
        }
    }

    pub fn ask(&self, asker: Asker, question: Question) -> Result<Reply, Diagnostic> {
        Ok(match self.answer(asker, question)?.map(|answer| answer.as_deref().map(Fact::read)) {
            None => Reply::Pending,
            Some(Ok(Some(fact))) => Reply::Known(fact),
            Some(Ok(None)) => Reply::Rejected("its answer is damaged".into()),
            Some(Err(reason)) => Reply::Rejected(reason.clone()),
        })
    }

    /// What the name is if it is called with `count` arguments. `None` unless it is known to be a
    /// macro.
    pub fn as_macro(&self, asker: Asker, name: &str, count: usize) -> Option<Macro> {
        let answer =
            self.answer(asker, Question::Expansion { name: name.into(), count }).ok()??;
        Macro::of(&String::from_utf8_lossy(answer.as_ref().ok()?), count)
    }

    /// `None` until the next round.
    fn answer(&self, asker: Asker, question: Question) -> Result<Option<&Answer>, Diagnostic> {
        self.is_open_to(asker)?;
        let mut notes = self.notes.borrow_mut();
        // The first round has no answers, and asks about much that turns out not to be wanted.
        let name = (!self.answers.is_empty()).then(|| question.name());
        let Some((name, answer)) = name.and_then(|name| self.answers.get_key_value(&name)) else {
            notes.open.push((asker.name.map(str::to_owned), question));
            return Ok(None);
        };
        notes.answered.insert(name.clone());
        Ok(Some(answer))
    }

    /// Marks an error as one that belongs at its declaration, and that matters only if that is used.
    pub fn blame(&self, error: Diagnostic) -> Diagnostic {
        self.notes.borrow_mut().blamed.extend(error.span);
        error
    }

    pub fn is_blamed(&self, error: &Diagnostic) -> bool {
        error.span.is_some_and(|span| self.notes.borrow().blamed.contains(&span))
    }

    /// Whether all that has been done in this round stands.
    pub fn is_settled(&self) -> bool {
        self.notes.borrow().open.is_empty()
    }

    /// Puts the open questions, and starts the next round. If the module could not be declared, a
    /// guess may be to blame, but there is no next round unless it would know more.
    pub fn next(
        &self,
        builder: &mut dyn ShimBuilder,
        sources: &Sources,
        is_declared: bool,
    ) -> Option<Self> {
        let (notes, preamble) = (self.notes.borrow(), self.current_preamble());
        let wanted = notes.mentions.wanted(sources);
        let open = notes
            .open
            .iter()
            .filter(|(name, _)| name.as_ref().is_none_or(|it| wanted.contains(it)));
        let open: BTreeMap<_, _> = open.map(|(_, question)| (question.name(), question)).collect();
        let probes: Vec<_> = open.values().map(|question| question.probe()).collect();
        let mut answers =
            if preamble == self.preamble { self.answers.clone() } else { Answers::new() };
        let mut failure = None;
        if probes.is_empty() && !is_declared {
            return None;
        } else if !probes.is_empty() {
            match builder.answer(&preamble, &probes) {
                Ok(given) => answers.extend(given),
                Err(why) => failure = Some(why),
            }
        }
        for probe in probes {
            answers
                .entry(probe.name)
                .or_insert_with(|| Err("it was not asked when the module was built".into()));
        }
        Some(Self {
            answers,
            preamble,
            failure,
            wanted: is_declared.then_some(wanted),
            is_cpp: self.is_cpp,
            ..Self::default()
        })
    }

    /// A round in which no question is answered. A module that compiles in it needs no header.
    pub fn without_compiler() -> Self {
        Self { failure: Some(Failure::default()), ..Self::default() }
    }

    /// Builds the library with these wrappers, and says whether there is one. Without wrappers it
    /// is needed only if its C may have constructors, which run when it is loaded, or may use
    /// the module's `public` names, which `publics` defines.
    pub fn link(
        &self,
        builder: &mut dyn ShimBuilder,
        sources: &Sources,
        main: SourceId,
        used: Vec<Export>,
        publics: Option<Piece>,
    ) -> Result<bool, Diagnostic> {
        let notes = self.notes.borrow();
        let has_constructor = |it: &&Include| {
            words(&it.text).any(|word| matches!(word, "constructor" | "__constructor__"))
        };
        let constructor = notes.includes.iter().find(has_constructor).map(|it| it.span);
        let cause = used.first().map(|first| first.span).or(constructor);
        let is_called = publics.is_some() && builder.is_linked_later();
        if cause.is_none() && !builder.has_c_files() && !is_called {
            return Ok(false);
        }
        let pieces = used.iter().map(|wrapper| wrapper.piece.clone()).chain([wrappers::start()]);
        match builder.link(&self.current_preamble(), &pieces.chain(publics).collect::<Vec<_>>()) {
            Ok(()) => Ok(true),
            Err(failure) => {
                let blocks = notes.includes.iter().map(|it| it.span.source);
                let files: Vec<_> = [main].into_iter().chain(blocks).collect();
                let comment = match &failure.culprit {
                    Some(Culprit::Setting(word)) => comment_with(sources, &files, word),
                    _ => None,
                };
                Err(self.diagnose(&failure, &used, comment.or(cause)))
            }
        }
    }

    /// The answers that the module was compiled with.
    pub fn used_answers(&self) -> Answers {
        let notes = self.notes.borrow();
        let used = self.answers.iter().filter(|(name, _)| notes.answered.contains(*name));
        used.map(|(name, answer)| (name.clone(), answer.clone())).collect()
    }

    fn current_preamble(&self) -> Vec<String> {
        let notes = self.notes.borrow();
        let includes = notes.includes.iter().map(|include| include.text.as_str());
        let (first, last) = match self.is_cpp {
            true => (cpp::BEFORE, cpp::AFTER),
            false => (
                include_str!("before.h"),
                concat!(include_str!("shared.h"), include_str!("after.h")),
            ),
        };
        [first].into_iter().chain(includes).chain([last]).map(str::to_owned).collect()
    }

    /// A failure that has no culprit is reported at `otherwise`.
    fn diagnose(
        &self,
        failure: &Failure,
        wrappers: &[Export],
        otherwise: Option<Span>,
    ) -> Diagnostic {
        let (notes, mut message) = (self.notes.borrow(), failure.message.clone());
        let span = match failure.culprit {
            Some(Culprit::Preamble(at)) => notes.includes.get(at.wrapping_sub(1)).map(|it| it.span),
            Some(Culprit::Piece(at)) => wrappers.get(at).map(|wrapper| {
                message = format!("cannot use `{}`: {message}", wrapper.subject);
                wrapper.span
            }),
            Some(Culprit::Setting(_)) | None => None,
        };
        let Failure { notes, help, .. } = failure.clone();
        Diagnostic { message, span: span.or(otherwise), notes, help }
    }
}

/// The first `# distutils:` comment of these files that has this word.
fn comment_with(sources: &Sources, files: &[SourceId], word: &str) -> Option<Span> {
    files.iter().find_map(|&source| {
        let lines = sources
            .text(source)
            .split_inclusive('\n')
            .scan(0, |start, line| Some((std::mem::replace(start, *start + line.len()), line)));
        let mut comments = lines.filter(|(_, line)| line.starts_with('#'));
        comments.find_map(|(start, line)| {
            let values = line.find('=').filter(|at| line[..*at].contains("distutils"))?;
            let start = start + values + line[values..].find(word)?;
            Some(Span { source, start: start as u32, end: (start + word.len()) as u32 })
        })
    })
}
