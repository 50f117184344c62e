//! Names for sessions that the user has not named.

use names::{Generator, Name};

// The crate's own lists hold words that nobody wants on a branch or in a pull request.
const ADJECTIVES: &str = "\
able agile airy amber ample ancient arctic azure balmy blue bold bouncy brave breezy brief bright \
brisk bronze bubbly busy calm candid careful cheerful civil classic clean clear clever cloudy \
coastal cobalt cool copper coral cosmic cozy crimson crisp curious daily dapper daring deep deft \
distant dreamy dusky eager early earnest elegant emerald epic even exact fair famous fancy fast \
festive fine fleet fluent fluffy fond fresh friendly frosty gallant gentle gifted glad gleaming \
golden graceful grand green handy happy hardy hazy hearty helpful hidden honest hopeful humble icy \
indigo ivory jade jaunty jolly jovial keen kind leafy level light lilac lively lofty loyal lucid \
lucky lunar magic mellow merry mighty mild minty misty modern modest mossy neat nifty nimble noble \
northern novel olive patient peaceful placid playful plucky polar polite prompt proud purple quaint \
quick quiet radiant rapid rare ready regal rosy round royal ruby rustic sandy scarlet serene sharp \
shiny silent silver simple sleek smart smooth snowy snug solar solid sonic spry starry steady \
sturdy subtle sunny swift teal tidal tidy timely tranquil trusty upbeat valiant vast velvet violet \
vivid warm wavy wild windy wise witty woolly young zany zesty zippy";
const NOUNS: &str = "\
acorn alder almond anchor antler apple arch arrow aspen atlas badger bamboo banjo basil basket bay \
beacon beech bell birch bison blossom boat boulder breeze bridge brook cabin cactus camel candle \
canoe canyon castle cedar cello cliff cloud clover comet compass condor cove crane creek cricket \
crystal cypress daisy dawn delta dolphin dove drum dune eagle echo elk elm ember falcon feather \
fern ferry field finch fjord flute forest fountain garden garnet gazelle gecko geyser glacier glade \
grove gull harbor harp hawk hazel heron hill horizon ibis island ivy jaguar juniper kayak kestrel \
kettle kite koala lagoon lake lantern lark laurel leaf lemon lily llama lotus lynx magpie mango \
maple marble meadow mesa meteor moon moose nebula oak oasis ocean opal orbit orchard orchid osprey \
otter owl panda parrot pebble pelican penguin piano pine planet plum pond poplar prairie prism \
puffin quail quartz quill rabbit raft rainbow raven reed reef ridge river robin rocket sail salmon \
seal shell shore sky sparrow spring spruce star stone stream summit swan thistle thunder tiger \
topaz tower trail trout tulip tundra turtle valley violin voyage walnut walrus wave whale willow \
wren yak zebra zephyr";

/// `taken` counts the names that were tried and exist already. After a few, the name gets a number.
pub fn generated_name(taken: u32) -> String {
    let [adjectives, nouns] = [ADJECTIVES, NOUNS].map(|words| Vec::from_iter(words.split(' ')));
    let form = if taken < 3 { Name::Plain } else { Name::Numbered };
    Generator::new(&adjectives, &nouns, form).next().unwrap_or_default()
}
