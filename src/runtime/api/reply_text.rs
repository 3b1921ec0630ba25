//! Putting the pieces of one turn's reply together, however they come: late, twice, or from a try that was given up.

/// What a reader has been told of one reply.
#[derive(Default)]
pub(super) struct ReplyText(String);

/// What a piece adds.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Addition<'a> {
    /// This text, which may be none.
    More(&'a str),
    /// The reply has started over, so what the reader has is void.
    Instead(&'a str),
    /// Something before the piece is missing.
    Gap,
}

impl ReplyText {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Forgets the text, and says whether there was any.
    pub(super) fn clear(&mut self) -> bool {
        !std::mem::take(&mut self.0).is_empty()
    }

    /// Takes the piece that starts at byte `offset`.
    pub(super) fn add<'a>(&mut self, offset: usize, piece: &'a str) -> Addition<'a> {
        let Some(known) = self.0.get(offset..) else { return Addition::Gap };
        match piece.strip_prefix(known) {
            Some(new) => {
                self.0.push_str(new);
                Addition::More(new)
            }
            None if known.starts_with(piece) => Addition::More(""),
            None if offset == 0 => self.start_over(piece),
            None => Addition::Gap,
        }
    }

    /// Takes the reply as it was stored, which may lack space that was streamed after it.
    pub(super) fn finish<'a>(&mut self, whole: &'a str) -> Addition<'a> {
        match self.0.strip_prefix(whole) {
            Some(rest) if !rest.trim().is_empty() => self.start_over(whole),
            _ => self.add(0, whole),
        }
    }

    fn start_over<'a>(&mut self, text: &'a str) -> Addition<'a> {
        text.clone_into(&mut self.0);
        Addition::Instead(text)
    }
}

#[cfg(test)]
mod tests {
    use super::Addition::{Gap, Instead, More};
    use super::*;

    #[test]
    fn pieces_add_up_to_the_stored_reply_whatever_was_lost_or_repeated() {
        let mut text = ReplyText::default();
        assert_eq!(
            [text.add(4, "så"), text.add(0, "Nå "), text.add(0, "N"), text.add(0, "Nå så")],
            [Gap, More("Nå "), More(""), More("så")]
        );
        assert_eq!([text.add(2, "x"), text.add(1, "o"), text.add(0, "Other")], [Gap, Gap, Instead("Other")]);
        assert_eq!([text.finish("Other words"), text.finish("Other")], [More(" words"), Instead("Other")]);
        assert_eq!([text.add(5, "\n"), text.finish("Other")], [More("\n"), More("")]);
    }
}
