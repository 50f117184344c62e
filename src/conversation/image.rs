//! Images that every provider accepts.

use std::borrow::Cow;
use std::io::Cursor;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use image::codecs::jpeg::JpegEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};
use serde::{Deserialize, Serialize};

/// Providers count the five megabytes after base64.
const MAX_BASE64_BYTES: usize = 5_000_000;
/// Anthropic's limit once a request has over 20 images. Shrinking only then would rewrite the prompt.
const MAX_SIDE: u32 = 2000;
const MAX_SOURCE_BYTES: usize = 64 << 20;
const MAX_SOURCE_PIXELS: u64 = 120_000_000;
const FORMATS: [ImageFormat; 4] =
    [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::Gif, ImageFormat::WebP];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    pub fn from_base64(data: &str) -> Result<Self> {
        Self::from_bytes(&BASE64_STANDARD.decode(data).context("an image's data is not base64")?)
    }

    /// Checks that the bytes are a PNG, JPEG, GIF or WebP image, and shrinks one that is too large.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "the image is damaged";
        ensure!(
            bytes.len() <= MAX_SOURCE_BYTES,
            "the image is over the limit of 64 MiB; shrink it"
        );
        let format = format_of(bytes).context("this is not a PNG, JPEG, GIF or WebP image")?;
        let mut decoder = reader(bytes, format).into_decoder().context(DAMAGED)?;
        let (width, height) = decoder.dimensions();
        let pixels = u64::from(width) * u64::from(height);
        ensure!(pixels > 0, DAMAGED);
        ensure!(
            pixels <= MAX_SOURCE_PIXELS,
            "the image is over the limit of 120 megapixels; shrink it"
        );
        let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
        let mut picture = DynamicImage::from_decoder(decoder).context(DAMAGED)?;

        let fits = width.max(height) <= MAX_SIDE;
        if fits && bytes.len().div_ceil(3) * 4 <= MAX_BASE64_BYTES {
            return Ok(Self::of(bytes, format));
        }
        if !fits {
            picture = picture.thumbnail(MAX_SIDE, MAX_SIDE);
        }
        picture.apply_orientation(orientation);
        let picture = on_white(picture);
        let mut jpeg = Vec::new();
        // Only noise needs the lower quality.
        for quality in [85, 50] {
            jpeg.clear();
            JpegEncoder::new_with_quality(&mut jpeg, quality).encode_image(&picture)?;
            if jpeg.len().div_ceil(3) * 4 <= MAX_BASE64_BYTES {
                break;
            }
        }
        Ok(Self::of(&jpeg, ImageFormat::Jpeg))
    }

    /// This image, or a mended copy of one that was not made by [`Image::from_bytes`].
    pub fn sendable(&self) -> Option<Cow<'_, Self>> {
        let bytes = BASE64_STANDARD.decode(&self.base64).ok()?;
        let format = format_of(&bytes)?;
        let (width, height) = reader(&bytes, format).into_dimensions().ok()?;
        let is_sound = width.max(height) <= MAX_SIDE
            && self.base64.len() <= MAX_BASE64_BYTES
            && self.media_type == format.to_mime_type();
        if is_sound {
            Some(Cow::Borrowed(self))
        } else {
            Self::from_bytes(&bytes).ok().map(Cow::Owned)
        }
    }

    /// The first frame of a GIF as a PNG, and any other image as it is.
    pub fn without_gif(&self) -> Cow<'_, Self> {
        let convert = || {
            let bytes = BASE64_STANDARD.decode(&self.base64).ok()?;
            let mut png = Cursor::new(Vec::new());
            let frame = reader(&bytes, ImageFormat::Gif).decode().ok()?;
            frame.write_to(&mut png, ImageFormat::Png).ok()?;
            Self::from_bytes(png.get_ref()).ok()
        };
        let is_gif = self.media_type == ImageFormat::Gif.to_mime_type();
        is_gif.then(convert).flatten().map_or(Cow::Borrowed(self), Cow::Owned)
    }

    fn of(bytes: &[u8], format: ImageFormat) -> Self {
        Self { media_type: format.to_mime_type().into(), base64: BASE64_STANDARD.encode(bytes) }
    }
}

fn format_of(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes).ok().filter(|format| FORMATS.contains(format))
}

fn reader(bytes: &[u8], format: ImageFormat) -> ImageReader<Cursor<&[u8]>> {
    ImageReader::with_format(Cursor::new(bytes), format)
}

/// JPEG has no transparency, and dark text on a clear ground would vanish into black.
fn on_white(picture: DynamicImage) -> RgbImage {
    if !picture.color().has_alpha() {
        return picture.into_rgb8();
    }
    let picture = picture.into_rgba8();
    RgbImage::from_fn(picture.width(), picture.height(), |x, y| {
        let [red, green, blue, alpha] = picture.get_pixel(x, y).0.map(u16::from);
        Rgb([red, green, blue].map(|channel| (channel * alpha / 255 + 255 - alpha) as u8))
    })
}
