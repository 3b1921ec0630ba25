//! Images and documents that travel with text.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use imagesize::ImageType;
use reqwest::Url;
use serde::{Deserialize, Serialize};

// The strictest limits among the major providers, so that a session can move between them.
const MAX_IMAGE_BYTES: usize = 5 << 20;
const MAX_IMAGE_SIDE: usize = 8000;
/// No attachment of any type is larger.
pub(crate) const MAX_PDF_BYTES: usize = 20 << 20;
const MAX_URL_BYTES: usize = 8192;
/// A PDF's header may be this far from its start.
const PDF_MARK_REACH: usize = 1024;

/// Why something cannot be attached.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MediaError {
    /// Its content is of no kind that providers take.
    #[error("the attachment is not a PNG, JPEG, GIF, WebP or PDF file: convert it, or give its text instead")]
    Unsupported,
    /// It starts like a known kind of file, but is not whole.
    #[error("the attachment is a damaged or incomplete {0} file")]
    Damaged(MediaType),
    /// It has too many bytes.
    #[error("the attachment is larger than the limit of {} MiB: shrink or split it", limit >> 20)]
    TooLarge {
        /// The most bytes for its kind.
        limit: usize,
    },
    /// It has too many pixels.
    #[error("the image is {width}x{height} pixels, and no side may be over {MAX_IMAGE_SIDE}: shrink it")]
    TooManyPixels {
        /// Its width.
        width: usize,
        /// Its height.
        height: usize,
    },
    /// The text is not base64.
    #[error("the attachment is not valid base64")]
    Base64,
    /// The address is not one that a provider can fetch.
    #[error("an attachment's address must be an http or https URL of at most {MAX_URL_BYTES} bytes")]
    Url,
    /// The address does not tell what kind of file is there.
    #[error("the address does not end in .png, .jpg, .gif, .webp or .pdf: state the attachment's type")]
    UnknownType,
    /// The file cannot be read.
    #[error("cannot read {}: {cause}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
}

/// The kinds of attachment that providers take.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum MediaType {
    /// `image/png`
    #[serde(rename = "image/png")]
    Png,
    /// `image/jpeg`
    #[serde(rename = "image/jpeg")]
    Jpeg,
    /// `image/gif`
    #[serde(rename = "image/gif")]
    Gif,
    /// `image/webp`
    #[serde(rename = "image/webp")]
    Webp,
    /// `application/pdf`
    #[serde(rename = "application/pdf")]
    Pdf,
}

impl MediaType {
    /// Every type that can be attached.
    pub const ALL: &[Self] = &[Self::Png, Self::Jpeg, Self::Gif, Self::Webp, Self::Pdf];

    /// Its MIME type, such as `image/png`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
            Self::Pdf => "application/pdf",
        }
    }

    fn of_content(bytes: &[u8]) -> Option<Self> {
        match imagesize::image_type(bytes) {
            Ok(ImageType::Png) => Some(Self::Png),
            Ok(ImageType::Jpeg) => Some(Self::Jpeg),
            Ok(ImageType::Gif) => Some(Self::Gif),
            Ok(ImageType::Webp) => Some(Self::Webp),
            _ => memchr::memmem::find(&bytes[..bytes.len().min(PDF_MARK_REACH)], b"%PDF-").map(|_| Self::Pdf),
        }
    }

    /// Whether `bytes` reach the end of a file of this kind, as those of a broken download do not.
    fn is_whole(self, bytes: &[u8]) -> bool {
        let holds = |mark: &[u8]| memchr::memmem::rfind(bytes, mark).is_some();
        match self {
            Self::Png => holds(b"IEND"),
            Self::Jpeg => holds(b"\xFF\xD9"),
            Self::Gif => holds(b"\x00;"),
            Self::Pdf => holds(b"%%EOF"),
            Self::Webp => {
                let stated = bytes.get(4..).and_then(<[u8]>::first_chunk).map(|size| u32::from_le_bytes(*size));
                stated.is_some_and(|size| u64::from(size) + 8 <= bytes.len() as u64)
            }
        }
    }
}

impl fmt::Display for MediaType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Where an attachment's bytes are.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MediaSource {
    /// Here, in standard base64.
    Base64(Arc<str>),
    /// At an address that the provider fetches.
    Url(Arc<str>),
}

/// An image or PDF that was checked on entry, so that it cannot make a provider refuse a whole session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Media {
    media_type: MediaType,
    #[serde(flatten)]
    source: MediaSource,
}

impl Media {
    /// An image of at most 5 MiB and 8,000 pixels a side, or a PDF of at most 20 MiB. Its content tells its type.
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Result<Self, MediaError> {
        let bytes = bytes.as_ref();
        let media_type = MediaType::of_content(bytes).ok_or(MediaError::Unsupported)?;
        let limit = if media_type == MediaType::Pdf { MAX_PDF_BYTES } else { MAX_IMAGE_BYTES };
        if bytes.len() > limit {
            return Err(MediaError::TooLarge { limit });
        }
        if media_type != MediaType::Pdf {
            let size = imagesize::blob_size(bytes).ok().filter(|size| size.width > 0 && size.height > 0);
            let imagesize::ImageSize { width, height } = size.ok_or(MediaError::Damaged(media_type))?;
            if width.max(height) > MAX_IMAGE_SIDE {
                return Err(MediaError::TooManyPixels { width, height });
            }
        }
        if !media_type.is_whole(bytes) {
            return Err(MediaError::Damaged(media_type));
        }
        Ok(Self { media_type, source: MediaSource::Base64(STANDARD.encode(bytes).into()) })
    }

    /// Reads a file, blocking while it does, and checks it as [`from_bytes`](Self::from_bytes) does.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self, MediaError> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        let mut read = || {
            // Opening a pipe could wait for ever.
            if !fs::metadata(path)?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            File::open(path)?.take(MAX_PDF_BYTES as u64 + 1).read_to_end(&mut bytes)
        };
        read().map_err(|cause| MediaError::Read { path: path.into(), cause })?;
        Self::from_bytes(bytes)
    }

    /// Decodes base64 or a `data:` URL, and checks it as [`from_bytes`](Self::from_bytes) does. Line breaks, missing
    /// padding and the URL-safe alphabet are all fine.
    pub fn from_base64(text: &str) -> Result<Self, MediaError> {
        if text.len() > 2 * MAX_PDF_BYTES {
            return Err(MediaError::TooLarge { limit: MAX_PDF_BYTES });
        }
        let data = text.trim_start().strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
        let symbols = data.map_or(text, |(_, data)| data).bytes().filter_map(|symbol| match symbol {
            b'-' => Some(b'+'),
            b'_' => Some(b'/'),
            _ => (symbol != b'=' && !symbol.is_ascii_whitespace()).then_some(symbol),
        });
        Self::from_bytes(STANDARD_NO_PAD.decode(symbols.collect::<Vec<_>>()).map_err(|_| MediaError::Base64)?)
    }

    /// A file that the provider fetches, of the type that its name ends in. Nothing is fetched here, so its content
    /// is not checked. A `data:` URL is decoded and checked.
    pub fn from_url(url: &str) -> Result<Self, MediaError> {
        if url.trim_start().starts_with("data:") {
            return Self::from_base64(url);
        }
        let path = web_address(url)?.path().to_lowercase();
        let media_type = match path.rsplit_once('.').map(|(_, extension)| extension) {
            Some("png") => MediaType::Png,
            Some("jpg" | "jpeg") => MediaType::Jpeg,
            Some("gif") => MediaType::Gif,
            Some("webp") => MediaType::Webp,
            Some("pdf") => MediaType::Pdf,
            _ => return Err(MediaError::UnknownType),
        };
        Self::from_typed_url(url, media_type)
    }

    /// A file that the provider fetches, whose name does not tell its type.
    pub fn from_typed_url(url: &str, media_type: MediaType) -> Result<Self, MediaError> {
        Ok(Self { media_type, source: MediaSource::Url(web_address(url)?.as_str().into()) })
    }

    /// What kind of file this is.
    pub fn media_type(&self) -> MediaType {
        self.media_type
    }

    pub(crate) fn weight(&self) -> usize {
        match &self.source {
            MediaSource::Base64(text) | MediaSource::Url(text) => text.len(),
        }
    }

    /// Where its bytes are.
    pub fn source(&self) -> &MediaSource {
        &self.source
    }
}

fn web_address(text: &str) -> Result<Url, MediaError> {
    let url = Some(text).filter(|text| text.len() <= MAX_URL_BYTES).and_then(|text| Url::parse(text).ok());
    url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(MediaError::Url)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PDF: &[u8] = b"%PDF-1.7\n1 0 obj\n<<>>\nendobj\n%%EOF\n";

    /// The header and end mark of a PNG, which is all that is checked.
    fn png(width: u32, height: u32) -> Vec<u8> {
        let header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
        [&header[..], &width.to_be_bytes(), &height.to_be_bytes(), b"\x08\x06\0\0\0\xFB\xFF\xFE\xFFIEND"].concat()
    }

    #[test]
    fn the_content_tells_the_type_whatever_the_name() {
        let jpeg = b"\xFF\xD8\xFF\xE0\0\x04\0\0\xFF\xC0\0\x0B\x08\0\x02\0\x03\x01\x01\x11\0\xFF\xD9";
        let gif = b"GIF89a\x01\0\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;";
        let webp = b"RIFF\x1A\0\0\0WEBPVP8L\x0D\0\0\0/\0\0\0\x10\x07\x10\x11\x11\x88\x88\xFE\x07\0";
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("Фото 1.TXT");
        for (bytes, expected) in [
            (&png(8000, 1)[..], MediaType::Png),
            (jpeg, MediaType::Jpeg),
            (gif, MediaType::Gif),
            (webp, MediaType::Webp),
            (PDF, MediaType::Pdf),
        ] {
            fs::write(&path, bytes).unwrap();
            assert_eq!(Media::from_path(&path).unwrap().media_type(), expected);
            let cut = Media::from_bytes(&bytes[..bytes.len() - 2]);
            assert!(matches!(cut, Err(MediaError::Damaged(kind)) if kind == expected), "{expected}");
        }
        assert!(matches!(Media::from_path(folder.path()), Err(MediaError::Read { .. })));
    }

    #[test]
    fn what_a_provider_would_refuse_is_refused_on_entry() {
        let refusal = |bytes: &[u8]| Media::from_bytes(bytes).unwrap_err();
        assert!(matches!(refusal(&png(9000, 10)), MediaError::TooManyPixels { width: 9000, height: 10 }));
        assert!(matches!(refusal(&png(0, 10)), MediaError::Damaged(MediaType::Png)));
        assert!(matches!(refusal(b""), MediaError::Unsupported));
        assert!(matches!(refusal(b"<svg xmlns='http://www.w3.org/2000/svg'/>"), MediaError::Unsupported));
        for (start, limit) in [(png(1, 1), MAX_IMAGE_BYTES), (PDF.to_vec(), MAX_PDF_BYTES)] {
            let error = refusal(&[start, vec![0; limit]].concat());
            assert!(matches!(error, MediaError::TooLarge { limit: stated } if stated == limit));
        }
    }

    #[test]
    fn base64_is_taken_as_people_write_it() {
        let (clean, text) = (Media::from_bytes(png(1, 1)).unwrap(), STANDARD.encode(png(1, 1)));
        for written in [
            format!("{}\r\n{}\n", &text[..20], &text[20..]),
            text.replace('+', "-").replace('/', "_").replace('=', ""),
            format!("data:image/jpeg;base64,{text}"),
        ] {
            assert_eq!(Media::from_base64(&written).unwrap(), clean);
        }
        assert!(matches!(Media::from_base64("not *base64*"), Err(MediaError::Base64)));
    }

    #[test]
    fn an_address_must_be_on_the_web_and_of_a_known_type() {
        assert_eq!(Media::from_url("https://example.com/a.JPG?size=2").unwrap().media_type(), MediaType::Jpeg);
        assert!(matches!(Media::from_url("https://example.com/photo"), Err(MediaError::UnknownType)));
        assert!(matches!(Media::from_url("file:///a.png"), Err(MediaError::Url)));
    }
}
