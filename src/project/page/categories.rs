//! Translates a crate's categories to the classifiers of Python packages.

use crate::model::classifier::Classifier;
use crate::sys::error::ConfigError;

/// The categories that have a counterpart, each with the classifier after `Topic :: `.
const TOPICS: &[(&str, &str)] = &[
    ("accessibility", "Adaptive Technologies"),
    ("compilers", "Software Development :: Compilers"),
    ("compression", "System :: Archiving :: Compression"),
    ("computer-vision", "Scientific/Engineering :: Image Recognition"),
    ("cryptography", "Security :: Cryptography"),
    ("database", "Database"),
    ("database-implementations", "Database :: Database Engines/Servers"),
    ("development-tools", "Software Development"),
    ("development-tools::build-utils", "Software Development :: Build Tools"),
    ("development-tools::debugging", "Software Development :: Debuggers"),
    ("development-tools::testing", "Software Development :: Testing"),
    ("email", "Communications :: Email"),
    ("embedded", "Software Development :: Embedded Systems"),
    ("emulators", "System :: Emulators"),
    ("filesystem", "System :: Filesystems"),
    ("finance", "Office/Business :: Financial"),
    ("game-development", "Games/Entertainment"),
    ("game-engines", "Games/Entertainment"),
    ("games", "Games/Entertainment"),
    ("graphics", "Multimedia :: Graphics"),
    ("gui", "Software Development :: User Interfaces"),
    ("hardware-support", "System :: Hardware"),
    ("internationalization", "Software Development :: Internationalization"),
    ("localization", "Software Development :: Localization"),
    ("mathematics", "Scientific/Engineering :: Mathematics"),
    ("multimedia", "Multimedia"),
    ("multimedia::audio", "Multimedia :: Sound/Audio"),
    ("multimedia::images", "Multimedia :: Graphics"),
    ("multimedia::video", "Multimedia :: Video"),
    ("network-programming", "System :: Networking"),
    ("rendering", "Multimedia :: Graphics"),
    ("science", "Scientific/Engineering"),
    ("science::bioinformatics", "Scientific/Engineering :: Bio-Informatics"),
    ("science::geo", "Scientific/Engineering :: GIS"),
    ("security", "Security"),
    ("text-editors", "Text Editors"),
    ("text-processing", "Text Processing"),
    ("visualization", "Scientific/Engineering :: Visualization"),
    ("web-programming", "Internet :: WWW/HTTP"),
    ("web-programming::http-server", "Internet :: WWW/HTTP :: HTTP Servers"),
];

/// Returns the classifiers of the categories that have one. A subcategory without its own takes its parent's.
pub fn classifiers(categories: &[String]) -> Result<Vec<Classifier>, ConfigError> {
    let mut classifiers = Vec::new();
    for category in categories {
        let covering = TOPICS.iter().filter(|(slug, _)| format!("{category}::").starts_with(&format!("{slug}::")));
        if let Some((_, topic)) = covering.max_by_key(|(slug, _)| slug.len()) {
            classifiers.push(Classifier::parse(&format!("Topic :: {topic}"))?);
        }
    }
    Ok(classifiers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::text;

    #[test]
    fn every_topic_is_one_that_pypi_knows() {
        let slugs: Vec<String> = TOPICS.iter().map(|(slug, _)| (*slug).to_owned()).collect();
        assert_eq!(classifiers(&slugs).unwrap().len(), TOPICS.len());
    }

    #[test]
    fn a_subcategory_falls_back_on_its_parent_and_an_unknown_category_gives_nothing() {
        let categories = ["science::geo", "science::robotics", "no-std", "sciences"].map(str::to_owned);
        assert_eq!(
            text::join(classifiers(&categories).unwrap(), "; "),
            "Topic :: Scientific/Engineering :: GIS; Topic :: Scientific/Engineering"
        );
    }
}
